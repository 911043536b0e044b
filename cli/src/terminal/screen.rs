//! A model of what a program has drawn, from which to paint it again or to clear up after it.
//!
//! Replaying the program's bytes would not do: a terminal would answer their old queries as if the
//! user had typed.

use std::num::NonZeroU16;

use agentd_client::v1::TerminalSize;
use vt100::{Callbacks, Parser};

use super::MAX_CELLS;

const ENTER_ALTERNATE: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE: &str = "\x1b[?1049l";
/// Resets the scrolling region without moving the cursor, the colours, the cursor, wrapping, focus
/// reports and synchronised output.
const DEFAULTS: &str = "\x1b7\x1b[r\x1b8\x1b[m\x1b[?25h\x1b[?7h\x1b[?1004l\x1b[?2026l";
/// Leaves kitty's and xterm's encodings of keys.
const PLAIN_KEYS: &str = "\x1b[<99u\x1b[>4;0m";

pub struct Screen {
    parser: Parser<KeyEncoding>,
}

/// Older terminals misread [`PLAIN_KEYS`], so it is sent only after a program has sent its like.
#[derive(Default)]
struct KeyEncoding {
    changed: bool,
}

impl Callbacks for KeyEncoding {
    fn unhandled_csi(
        &mut self,
        _: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        _: &[&[u16]],
        command: char,
    ) {
        self.changed |= prefix == Some(b'>') && matches!(command, 'u' | 'm');
    }
}

impl Screen {
    pub fn new(size: TerminalSize) -> Self {
        let (rows, columns) = (cells(size.rows), cells(size.columns));
        Self { parser: Parser::new_with_callbacks(rows, columns, 0, KeyEncoding::default()) }
    }

    pub fn feed(&mut self, output: &[u8]) {
        self.parser.process(output);
    }

    pub fn resize(&mut self, size: TerminalSize) {
        self.parser.set_size(cells(size.rows), cells(size.columns));
    }

    /// What makes a terminal show this screen. What it showed before is kept in its history.
    pub fn paint(&self) -> String {
        let screen = self.parser.screen();
        let room = if screen.alternate_screen() {
            ENTER_ALTERNATE.to_owned()
        } else {
            "\r\n".repeat(screen.size().0.get().into())
        };
        room + &screen.state_formatted()
    }

    /// What makes a terminal that shows this screen fit for a shell again.
    pub fn undo(&self) -> String {
        let screen = self.parser.screen();
        let plain = Parser::new(NonZeroU16::MIN, NonZeroU16::MIN, 0);
        let keys = if self.parser.callbacks().changed { PLAIN_KEYS } else { "" };
        let place = match (screen.alternate_screen(), screen.cursor_position()) {
            (true, _) => LEAVE_ALTERNATE,
            (false, (_, 0)) => "",
            (false, _) => "\r\n",
        };
        [keys, &plain.screen().input_mode_diff(screen), place, DEFAULTS].concat()
    }
}

fn cells(count: u32) -> NonZeroU16 {
    let count = u16::try_from(count).unwrap_or(MAX_CELLS).min(MAX_CELLS);
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(output: &str) -> Screen {
        let mut screen = Screen::new(TerminalSize { columns: 20, rows: 3 });
        screen.feed(output.as_bytes());
        screen
    }

    #[test]
    fn a_painting_has_the_present_and_no_query() {
        let painting = after("old\x1b[6n\x1b[c\x1b]52;c;?\x07\x1b[2J\x1b[Hnew").paint();
        assert!(painting.contains("new"), "{painting:?}");
        for absent in ["old", "[6n", "[c", "]52"] {
            assert!(!painting.contains(absent), "{painting:?}");
        }
    }

    #[test]
    fn only_what_was_switched_on_is_switched_off() {
        let busy = after("\x1b[?1049h\x1b[?1000h\x1b[?2004h\x1b[>1u").undo();
        let calm = after("text\r\n").undo();
        for sequence in [LEAVE_ALTERNATE, PLAIN_KEYS, "\x1b[?1000l", "\x1b[?2004l"] {
            assert!(busy.contains(sequence) && !calm.contains(sequence), "{sequence:?}");
        }
    }
}
