//! The table of sessions. Only the rows that fit are built.

use std::{collections::VecDeque, time::SystemTime};

use agentd_client::v1::{Session, State};
use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Style, Stylize},
    text::Line,
    widgets::{Row, Table},
};

use super::{
    board::Board,
    usage::{HISTORY, Usage, sparkline},
};
use crate::output::{age, name, size, system_time, text::one_line};

const HEADINGS: [&str; 7] = ["  REF", "STATE", "CPU", "MEMORY", "AGE", "AGENT", "DOING"];
/// A sparkline gets one column in this many of the terminal's.
const SPARKLINE_RATIO: u16 = 11;

pub fn draw(frame: &mut Frame, area: Rect, board: &mut Board) {
    let has_heading = area.height > 1;
    let height = usize::from(area.height) - usize::from(has_heading);
    let first = board.visible.start.min(board.order.len().saturating_sub(height));
    let first = first.min(board.cursor).max((board.cursor + 1).saturating_sub(height.max(1)));
    board.visible = first..(first + height).min(board.order.len());

    let spark = (area.width / SPARKLINE_RATIO).min(HISTORY as u16);
    // A prefix of a reference works in every command.
    let reference = if area.width < 120 { 14 } else { 26 };
    let mut widths = Vec::new();
    let mut room = area.width;
    for width in [reference, 11, spark + 5, spark + 11, 4, 10, u16::MAX] {
        widths.push(Constraint::Length(width.min(room)));
        room = room.saturating_sub(width).saturating_sub(2);
        if room == 0 {
            break;
        }
    }
    let now = SystemTime::now();
    let rows = board.visible.clone().filter_map(|place| {
        let session = board.sessions.get(&board.order[place])?;
        let usage = board.usage.get(&session.r#ref);
        Some(row(session, usage, place == board.cursor, spark.into(), now))
    });
    let table = Table::new(rows, widths).column_spacing(2);
    let heading = Row::new(HEADINGS).dim();
    frame.render_widget(if has_heading { table.header(heading) } else { table }, area);
}

fn row(
    session: &Session,
    usage: Option<&Usage>,
    is_selected: bool,
    spark: usize,
    now: SystemTime,
) -> Row<'static> {
    let meter = |series: Option<&VecDeque<u64>>, least_top, figure: fn(u64) -> String| {
        let Some((series, last)) = series.and_then(|series| Some((series, *series.back()?))) else {
            return Line::default();
        };
        Line::from(format!("{}{}", sparkline(series, least_top, spark), figure(last)))
    };
    let reference = one_line(&session.r#ref);
    let created = system_time(session.created_at);
    Row::new([
        match is_selected {
            true => Line::from(format!("> {reference}")).reversed().bold(),
            false => Line::from(format!("  {reference}")),
        },
        Line::styled(name(session.state().as_str_name()), state_style(session.state())),
        meter(usage.map(|it| &it.cpu), 100, |percent| format!("{percent:>4}%")).green(),
        meter(usage.map(|it| &it.memory), 0, |bytes| format!("{:>11}", size(bytes))).cyan(),
        Line::from(created.map(|created| age(created, now)).unwrap_or_default()),
        Line::from(one_line(&session.agent)),
        Line::from(one_line(&doing(session, usage, now))),
    ])
}

fn doing(session: &Session, usage: Option<&Usage>, now: SystemTime) -> String {
    match (usage, &session.last_failure, session.exit_code) {
        (_, Some(failure), _) => format!("{}: {}", failure.code, failure.message),
        (Some(Usage { sleeps_at: Some(at), .. }), ..) => format!("sleeps in {}", age(now, *at)),
        (Some(usage), ..) => usage.awake_for.clone(),
        (.., Some(code)) => format!("exit status {code}"),
        _ => String::new(),
    }
}

pub fn state_style(state: State) -> Style {
    let style = Style::new();
    match state {
        State::Busy => style.green().bold(),
        State::Waiting => style.magenta().bold(),
        State::Starting | State::Hibernating | State::Waking => style.yellow(),
        State::Hibernated => style.blue(),
        State::Failed => style.red().bold(),
        State::Exited => style.dim(),
        State::Idle | State::Unspecified => style,
    }
}
