//! The three panes of the selected session: what they hold, and how one is drawn.

use agentd_client::{
    Error,
    v1::{FileKind, GitChange, GitStatusResponse, ListFilesResponse},
};
use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Paragraph},
};

use crate::output::{git, text::one_line};

/// Lines that are safe to show.
#[derive(Default)]
pub struct Content {
    pub lines: Vec<Line<'static>>,
    /// Long lines go on in the next row. They must have one style each.
    pub wraps: bool,
    /// For the title.
    pub remark: Option<&'static str>,
}

pub enum Pane {
    Output(Content),
    Files(Content),
    Git(Content),
}

#[derive(Default)]
pub struct Panes {
    pub output: Content,
    pub files: Content,
    pub git: Content,
}

impl Panes {
    pub fn set(&mut self, pane: Pane) {
        match pane {
            Pane::Output(content) => self.output = content,
            Pane::Files(content) => self.files = content,
            Pane::Git(content) => self.git = content,
        }
    }
}

pub fn trouble(error: &Error) -> Content {
    sentence(&one_line(error.message()))
}

fn sentence(text: &str) -> Content {
    Content { lines: vec![Line::from(text.to_owned()).dim()], wraps: true, remark: None }
}

pub fn tree(listing: &ListFilesResponse) -> Content {
    let text = |bytes: &[u8]| one_line(&String::from_utf8_lossy(bytes));
    let lines = listing.entries.iter().map(|entry| {
        let mut names = entry.path.rsplit(|&byte| byte == b'/');
        let name = text(names.next().unwrap_or_default());
        let indent = "  ".repeat(names.count());
        match entry.kind() {
            FileKind::Directory => Line::from(format!("{indent}{name}/")).blue().bold(),
            FileKind::Symlink => {
                Line::from(format!("{indent}{name} -> {}", text(&entry.link_target))).cyan()
            }
            _ => Line::from(indent + &name),
        }
    });
    let remark = (!listing.checkpoint.is_empty()).then_some("from its checkpoint");
    Content { lines: lines.chain(more(listing.truncated)).collect(), wraps: false, remark }
}

pub fn git(status: Result<GitStatusResponse, Error>) -> Content {
    let status = match status {
        Ok(status) => status,
        Err(error) if error.code() == "SESSION_NOT_RUNNING" => return sentence("Not awake here."),
        Err(error) => return trouble(&error),
    };
    let entries = status.entries.iter().map(|entry| {
        let letters = Span::from(git::letters(entry));
        let is_staged = entry.unstaged() == GitChange::Unspecified;
        let letters = if is_staged { letters.green() } else { letters.red() };
        Line::from(vec![letters, " ".into(), git::paths(entry).into()])
    });
    let clean = status.entries.is_empty().then(|| Line::from("No changes.").dim());
    let lines = [Line::from(git::heading(&status)).bold()].into_iter().chain(entries).chain(clean);
    Content { lines: lines.chain(more(status.truncated)).collect(), ..Content::default() }
}

fn more(is_truncated: bool) -> Option<Line<'static>> {
    is_truncated.then(|| Line::from("…").dim())
}

/// Which end of a pane's lines shows when it is not scrolled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Top,
    Bottom,
}

impl Content {
    /// Returns how far it could really be scrolled.
    pub fn draw(
        &self,
        frame: &mut Frame,
        area: Rect,
        title: &str,
        anchor: Anchor,
        scroll: usize,
    ) -> usize {
        let remark = self.remark.map(|remark| format!(", {remark}")).unwrap_or_default();
        let title = Line::from(format!(" {title}{remark} ")).not_dim().bold();
        let block = Block::bordered().border_style(Style::new().dim()).title(title);
        let inner = block.inner(area);
        let (width, height) = (usize::from(inner.width), usize::from(inner.height));
        let wrapped: Vec<_>;
        let mut lines = &self.lines;
        if self.wraps {
            wrapped = lines.iter().flat_map(|line| wrap(line, width)).collect();
            lines = &wrapped;
        }
        let hidden = lines.len().saturating_sub(height);
        let scroll = scroll.min(hidden);
        let first = if anchor == Anchor::Top { scroll } else { hidden - scroll };
        let shown: Vec<_> = lines.iter().skip(first).take(height).cloned().collect();
        frame.render_widget(Paragraph::new(shown).block(block), area);
        scroll
    }
}

fn wrap(line: &Line<'static>, width: usize) -> Vec<Line<'static>> {
    if line.width() <= width {
        return vec![line.clone()];
    }
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for grapheme in line.styled_graphemes(Style::new()) {
        let cells = Span::from(grapheme.symbol).width();
        if used + cells > width {
            rows.push(std::mem::take(&mut row));
            used = 0;
        }
        row += grapheme.symbol;
        used += cells;
    }
    rows.into_iter().chain([row]).map(|row| Line::styled(row, line.style)).collect()
}
