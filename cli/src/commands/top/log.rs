//! The last lines of some streams, with their escape sequences taken out.

use std::{collections::VecDeque, mem};

use ratatui::{style::Style, text::Line};

use crate::output::text::one_line;

const MAX_LINES: usize = 300;
/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Default)]
pub struct Log {
    done: VecDeque<Line<'static>>,
    open: Vec<u8>,
    style: Style,
    within: Within,
}

#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Text,
    /// After a carriage return, so the next text replaces the line.
    Return,
    Escape,
    Parameters,
    /// A title or the like, which BEL or an escape ends.
    String,
}

impl Log {
    pub fn add(&mut self, style: Style, data: &[u8]) {
        if style != self.style && !self.open.is_empty() {
            self.end_line();
        }
        self.style = style;
        for &byte in data {
            self.within = match (self.within, byte) {
                (_, b'\n') => {
                    self.end_line();
                    Within::Text
                }
                (Within::Return, 0x1b) => {
                    self.open.clear();
                    Within::Escape
                }
                (_, 0x1b) | (Within::Escape, b' '..=b'/') => Within::Escape,
                (Within::Escape, b'[') | (Within::Parameters, b' '..=b'?') => Within::Parameters,
                (Within::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Within::String,
                (Within::Escape | Within::Parameters, _) | (_, 0x07) => Within::Text,
                (Within::String, _) => Within::String,
                (_, b'\r') => Within::Return,
                (within, _) => {
                    if matches!(within, Within::Return) {
                        self.open.clear();
                    }
                    self.open.extend((self.open.len() < MAX_LINE_BYTES).then_some(byte));
                    Within::Text
                }
            };
        }
    }

    pub fn add_line(&mut self, style: Style, text: &str) {
        if !self.open.is_empty() {
            self.end_line();
        }
        self.within = Within::Text;
        self.add(style, text.trim_end().as_bytes());
        self.add(style, b"\n");
    }

    fn end_line(&mut self) {
        if self.done.len() == MAX_LINES {
            self.done.pop_front();
        }
        self.done.push_back(line(&mem::take(&mut self.open), self.style));
    }

    pub fn lines(&self) -> Vec<Line<'static>> {
        let open = (!self.open.is_empty()).then(|| line(&self.open, self.style));
        self.done.iter().cloned().chain(open).collect()
    }
}

fn line(bytes: &[u8], style: Style) -> Line<'static> {
    Line::styled(one_line(&String::from_utf8_lossy(bytes).replace('\t', "    ")), style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_taken_out_wherever_the_pieces_end() {
        let data = "\x1b[1;31mré\x1b(Bd\x1b]0;title\x07\x1b]52;c;x\x1b\\\r\n10%\r99%\n\u{9b}\x08";
        for cut in 0..data.len() {
            let mut log = Log::default();
            let (first, second) = data.as_bytes().split_at(cut);
            [first, second].iter().for_each(|piece| log.add(Style::new(), piece));
            let lines: Vec<_> = log.lines().iter().map(Line::to_string).collect();
            assert_eq!(lines, ["réd", "99%", r"\u{9b}\u{8}"]);
        }
    }
}
