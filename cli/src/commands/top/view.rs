//! Lays the board out on a terminal of any size.

use std::collections::BTreeMap;

use agentd_client::v1::State;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::{Line, Span},
    widgets::{Paragraph, Wrap},
};

use super::{
    board::{Board, Zoom},
    panes::Anchor,
    table,
};
use crate::output::{name, text::one_line};

const HELP: [(&str, &str); 7] = [
    ("q", "quit"),
    ("↑↓", "select"),
    ("i", "interrupt"),
    ("c", "checkpoint"),
    ("h", "hibernate"),
    ("Tab", "zoom"),
    ("/", "filter"),
];
/// Below these sizes the panes, and then the files and git among them, show only when zoomed.
const MIN_ROWS_FOR_PANES: u16 = 10;
const MIN_COLUMNS_FOR_SIDE: u16 = 70;
/// The most rows that a result or a refusal takes.
const MAX_NOTE_ROWS: usize = 3;

pub fn draw(frame: &mut Frame, board: &mut Board) {
    let area = frame.area();
    let note = note(board);
    // Wrapping at words wastes the ends of rows.
    let columns = usize::from(area.width).saturating_sub(10).max(1);
    let note_rows = note.width().div_ceil(columns).clamp(1, MAX_NOTE_ROWS) as u16;
    let note_rows = if area.height < 8 { u16::from(note.width() > 0) } else { note_rows };
    let edge = Length(u16::from(area.height >= 4));
    let [top, body, below, bottom] =
        Layout::vertical([edge, Fill(1), Length(note_rows), edge]).areas(area);
    frame.render_widget(summary(board), top);
    frame.render_widget(Paragraph::new(note).wrap(Wrap { trim: true }), below);
    frame.render_widget(help(board), bottom);

    if board.order.is_empty() {
        let text = match &board.listing {
            Some(Ok(())) if board.sessions.is_empty() => "No sessions. `agentd run` starts one.",
            Some(Ok(())) => "No session matches the filter.",
            _ => "Reading the sessions…",
        };
        return frame.render_widget(text.dim(), body);
    }
    let table_rows = match board.zoom {
        Zoom::None if body.height < MIN_ROWS_FOR_PANES => body.height,
        Zoom::None => (body.height * 2 / 5).min(board.order.len().min(1000) as u16 + 1),
        _ => 1,
    };
    let [upper, lower] = Layout::vertical([Length(table_rows), Fill(1)]).areas(body);
    table::draw(frame, upper, board);
    draw_panes(frame, lower, board);
}

fn draw_panes(frame: &mut Frame, area: Rect, board: &mut Board) {
    let panes = &board.panes;
    let mut draw = |zoom, area, scroll| match zoom {
        Zoom::Files => panes.files.draw(frame, area, "Files", Anchor::Top, scroll),
        Zoom::Git => panes.git.draw(frame, area, "Git", Anchor::Top, scroll),
        _ => panes.output.draw(frame, area, "Output", Anchor::Bottom, scroll),
    };
    if board.zoom != Zoom::None || area.width < MIN_COLUMNS_FOR_SIDE {
        board.scroll = draw(board.zoom, area, board.scroll);
        return;
    }
    let [output, side] = Layout::horizontal([Fill(5), Fill(3)]).areas(area);
    let [files, git] = Layout::vertical([Fill(3), Fill(2)]).areas(side);
    for (zoom, area) in [(Zoom::Output, output), (Zoom::Files, files), (Zoom::Git, git)] {
        draw(zoom, area, 0);
    }
}

fn summary(board: &Board) -> Line<'static> {
    let mut counts = BTreeMap::<State, usize>::new();
    board.sessions.values().for_each(|session| *counts.entry(session.state()).or_default() += 1);
    let counts = counts.into_iter().map(|(state, count)| {
        Span::styled(format!("  {count} {}", name(state.as_str_name())), table::state_style(state))
    });
    let filter = (!board.filter.is_empty())
        .then(|| format!("  ({} match {})", board.order.len(), one_line(&board.filter)).into());
    ["agentd top".bold()].into_iter().chain(counts).chain(filter).collect()
}

fn note(board: &Board) -> Line<'static> {
    let unlisted = board.listing.as_ref().and_then(|listing| listing.as_ref().err());
    match (&board.outage, &board.note, unlisted) {
        (Some(outage), ..) => Line::from(format!("Reconnecting. {outage}")).red().bold(),
        (_, Some(Ok(result)), _) => Line::from(result.clone()).green(),
        (_, Some(Err(refusal)), _) | (.., Some(refusal)) => Line::from(refusal.clone()).red(),
        _ => Line::default(),
    }
}

fn help(board: &Board) -> Line<'static> {
    if board.is_typing {
        let typed = format!("/{}", one_line(&board.filter));
        return Line::from(vec![typed.into(), " ".reversed(), "  Enter keep  Esc clear".dim()]);
    }
    HELP.into_iter().flat_map(|(key, does)| [key.bold(), format!(" {does}  ").dim()]).collect()
}

#[cfg(test)]
mod tests {
    use agentd_client::v1::Session;
    use ratatui::{Terminal, backend::TestBackend};

    use super::{super::board::Update, *};

    #[test]
    fn the_selection_shows_among_thousands_and_no_size_is_too_small() {
        let session = |n| Session { r#ref: format!("hs1_{n:05}"), ..Default::default() };
        let mut board = Board::default();
        board.apply(Update::Listed(Ok((0..5000).map(session).collect())));
        board.arrange();
        board.move_cursor(4321);
        board.apply(Update::Destroyed("hs1_00007".into()));
        board.arrange();
        board.panes.output.lines = vec!["日本語 and more".into()];
        board.panes.output.wraps = true;
        for zoom in [Zoom::None, Zoom::Output] {
            for (columns, rows) in
                [0, 1, 3, 20, 80].into_iter().flat_map(|n| [0, 1, 2, 4, 24].map(|m| (n, m)))
            {
                let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
                board.zoom = zoom;
                terminal.draw(|frame| draw(frame, &mut board)).unwrap();
                if columns >= 20 && rows > 0 {
                    let screen = terminal.backend().to_string();
                    assert!(screen.contains("> hs1_04321"), "{screen}");
                }
                assert!(board.visible_and_running().len() <= rows.into());
            }
        }
    }
}
