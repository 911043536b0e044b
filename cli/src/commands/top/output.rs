//! Turns a session's events into the lines of the output pane. No escape sequence gets through.

use std::num::NonZero;

use agentd_client::v1::{Event, Outcome, Session, event::Kind};
use ratatui::{
    style::{Color, Modifier, Style},
    text::{Line, Span},
};

use super::{log::Log, panes::Content};
use crate::output::{name, text::one_line};

/// The most rows or columns of an agent's terminal that are emulated.
const MAX_TERMINAL_SIDE: u32 = 500;

pub enum Output {
    /// The agent has a terminal, which is emulated.
    Terminal(Box<vt100::Parser>),
    Lines {
        log: Log,
        speaks_protocol: bool,
    },
}

impl Output {
    pub fn new(session: &Session) -> Self {
        let side = |length: u32| {
            NonZero::new(length.clamp(2, MAX_TERMINAL_SIDE) as u16).unwrap_or(NonZero::<u16>::MIN)
        };
        match session.terminal {
            Some(size) => {
                Self::Terminal(vt100::Parser::new(side(size.rows), side(size.columns), 0).into())
            }
            None => Self::Lines { log: Log::default(), speaks_protocol: session.speaks_protocol },
        }
    }

    /// Takes the next events, and says how many bytes of output they had.
    pub fn take(&mut self, events: Vec<Event>) -> usize {
        let mut count = 0;
        for kind in events.into_iter().filter_map(|event| event.kind) {
            let (style, data) = match (kind, &mut *self) {
                (Kind::Stdout(_), Self::Lines { speaks_protocol: true, .. }) => continue,
                (Kind::Stdout(data), _) => (Style::new(), data),
                (Kind::Stderr(data), _) => (Style::new().red(), data),
                (Kind::Text(text), _) => (Style::new(), text.into()),
                (other, Self::Lines { log, .. }) => {
                    remark(other).into_iter().for_each(|(style, text)| log.add_line(style, &text));
                    continue;
                }
                _ => continue,
            };
            count += data.len();
            match self {
                Self::Terminal(parser) => parser.process(&data),
                Self::Lines { log, .. } => log.add(style, &data),
            }
        }
        count
    }

    pub fn content(&self) -> Content {
        match self {
            Self::Terminal(parser) => {
                Content { lines: rows(parser.screen()), ..Content::default() }
            }
            Self::Lines { log, .. } => Content { lines: log.lines(), wraps: true, remark: None },
        }
    }
}

fn remark(kind: Kind) -> Option<(Style, String)> {
    let style = Style::new();
    Some(match kind {
        Kind::MessageAccepted(message) => (style.cyan().bold(), format!("> {}", message.text)),
        Kind::ToolCall(call) => (style.yellow(), format!("{} {}", call.name, call.arguments)),
        Kind::Approval(ask) => (style.magenta(), format!("asks: {} {}", ask.title, ask.detail)),
        Kind::MessageRetired(turn) if turn.outcome() != Outcome::Done => {
            (style.red(), format!("turn {} {}", name(turn.outcome().as_str_name()), turn.error))
        }
        Kind::Error(failure) => (style.red(), format!("{}: {}", failure.code, failure.message)),
        Kind::HostRefused(it) => (style.red(), format!("refused {}:{}", it.host, it.port)),
        Kind::Notice(text) => (style.dim(), text),
        Kind::Exited(exited) => (style.dim(), format!("exited with {}", exited.exit_code)),
        _ => return None,
    })
}

/// The screen down to its last row with text.
fn rows(screen: &vt100::Screen) -> Vec<Line<'static>> {
    let (height, width) = (screen.size().0.get(), screen.size().1.get());
    let row = |row| {
        let cells = (0..width).filter_map(|column| screen.cell(row, column));
        cells.filter(|cell| !cell.is_wide_continuation()).map(span).collect()
    };
    let used = screen.rows(0, width).zip(1..=height).filter(|(text, _)| !text.trim().is_empty());
    (0..used.last().map_or(0, |(_, count)| count)).map(row).collect()
}

fn span(cell: &vt100::Cell) -> Span<'static> {
    let colour = |colour| match colour {
        vt100::Color::Default => Color::Reset,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) => Color::Rgb(red, green, blue),
    };
    let mut style = Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor()));
    style.add_modifier.set(Modifier::BOLD, cell.bold());
    style.add_modifier.set(Modifier::REVERSED, cell.inverse());
    Span::styled(if cell.has_contents() { one_line(cell.contents()) } else { " ".into() }, style)
}
