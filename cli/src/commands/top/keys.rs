//! What the keys do.

use std::process::ExitCode;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{
    action::Action,
    board::{Board, Zoom},
    screen::Event,
};

const MAX_FILTER_BYTES: usize = 100;
/// How far a page key scrolls a zoomed pane.
const PAGE_LINES: isize = 10;

/// What a key asks for beyond the board.
pub enum Wish {
    Leave(ExitCode),
    Refresh,
    Act(Action, String),
}

pub fn interpret(event: Event, board: &mut Board) -> Option<Wish> {
    let KeyEvent { code, modifiers, .. } = match event {
        Event::Key(key) => key,
        Event::Resized => return None,
        Event::Signalled(status) => return Some(Wish::Leave(status)),
    };
    if modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
        let is_ctrl_c = (modifiers, code) == (KeyModifiers::CONTROL, KeyCode::Char('c'));
        return is_ctrl_c.then_some(Wish::Leave(ExitCode::SUCCESS));
    }
    if board.is_typing {
        edit_filter(code, board);
        return None;
    }
    board.note = None;
    match code {
        KeyCode::Char('q') => return Some(Wish::Leave(ExitCode::SUCCESS)),
        KeyCode::Char('r') => return Some(Wish::Refresh),
        KeyCode::Char('i') => return act(Action::Interrupt, board),
        KeyCode::Char('c') => return act(Action::Checkpoint, board),
        KeyCode::Char('h') => return act(Action::Hibernate, board),
        KeyCode::Char('/') => board.is_typing = true,
        KeyCode::Up | KeyCode::Char('k') => board.move_cursor(-1),
        KeyCode::Down | KeyCode::Char('j') => board.move_cursor(1),
        KeyCode::Home | KeyCode::Char('g') => board.move_cursor(isize::MIN),
        KeyCode::End | KeyCode::Char('G') => board.move_cursor(isize::MAX),
        KeyCode::PageUp => turn_page(board, -1),
        KeyCode::PageDown => turn_page(board, 1),
        KeyCode::Tab => {
            board.scroll = 0;
            board.zoom = match board.zoom {
                Zoom::None => Zoom::Output,
                Zoom::Output => Zoom::Files,
                Zoom::Files => Zoom::Git,
                Zoom::Git => Zoom::None,
            };
        }
        KeyCode::Esc if board.zoom != Zoom::None => (board.zoom, board.scroll) = (Zoom::None, 0),
        KeyCode::Esc => edit_filter(code, board),
        _ => {}
    }
    None
}

/// In an outage the call would be retried, and might act long after the key was pressed.
fn act(action: Action, board: &Board) -> Option<Wish> {
    let session = board.selected().filter(|_| board.outage.is_none())?;
    Some(Wish::Act(action, session.r#ref.clone()))
}

fn turn_page(board: &mut Board, direction: isize) {
    let lines = match board.zoom {
        Zoom::None => return board.move_cursor(direction * board.visible.len().cast_signed()),
        Zoom::Output => -direction * PAGE_LINES,
        Zoom::Files | Zoom::Git => direction * PAGE_LINES,
    };
    board.scroll = board.scroll.saturating_add_signed(lines);
}

fn edit_filter(code: KeyCode, board: &mut Board) {
    match code {
        KeyCode::Char(c) if board.filter.len() < MAX_FILTER_BYTES => board.filter.push(c),
        KeyCode::Backspace => drop(board.filter.pop()),
        KeyCode::Enter => board.is_typing = false,
        KeyCode::Esc => (board.is_typing, board.filter) = Default::default(),
        _ => {}
    }
    // At once, so that the next key acts on a session that the filter selects.
    board.needs_arranging = true;
    board.arrange();
}
