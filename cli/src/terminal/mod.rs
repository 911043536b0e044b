//! Joins this process's terminal to one in a session: an agent's, or a command's.

mod keys;
mod raw;
mod relay;
mod remote;
mod screen;

use std::{
    env,
    io::{self, IsTerminal},
};

use agentd_client::v1::TerminalSize;
use rustix::termios::tcgetwinsize;

pub use relay::{Ending, relay};
pub use remote::{AgentTerminal, CommandTerminal};
pub use screen::Screen;

/// The most columns or rows that a daemon gives a terminal.
const MAX_CELLS: u16 = 1000;
/// For a caller that has no terminal, or one that does not know its size.
const DEFAULT_SIZE: TerminalSize = TerminalSize { columns: 80, rows: 24 };
const DEFAULT_KIND: &str = "xterm-256color";

/// Whether someone types at stdin and watches stdout.
pub fn is_present() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// The size that a session's terminal should have.
pub fn size() -> TerminalSize {
    match tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => TerminalSize {
            columns: size.ws_col.min(MAX_CELLS).into(),
            rows: size.ws_row.min(MAX_CELLS).into(),
        },
        _ => DEFAULT_SIZE,
    }
}

/// The variable that tells a program what kind of terminal this is.
pub fn kind() -> (String, String) {
    let kind = env::var("TERM").ok().filter(|kind| !kind.is_empty());
    ("TERM".to_owned(), kind.unwrap_or_else(|| DEFAULT_KIND.to_owned()))
}
