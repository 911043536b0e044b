//! Holds this process's terminal in raw mode, and puts it back.

use std::io::{self, Write};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use super::Screen;
use crate::CliError;

/// Dropping it undoes raw mode, and whatever the program on `screen` has left switched on.
pub struct Raw {
    pub screen: Screen,
    before: Termios,
}

impl Raw {
    pub fn enter(screen: Screen) -> Result<Self, CliError> {
        let failed = |cause| CliError::system("put the terminal in raw mode", cause);
        let before = tcgetattr(io::stdin()).map_err(failed)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).map_err(failed)?;
        Ok(Self { screen, before })
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // These fail only on a terminal that has hung up.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
        let mut stdout = io::stdout();
        let _ = stdout.write_all(self.screen.undo().as_bytes()).and_then(|()| stdout.flush());
    }
}
