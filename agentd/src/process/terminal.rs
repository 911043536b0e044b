//! The daemon's end of a process's terminal.

use std::{io, os::fd::OwnedFd, sync::Arc};

use agentd_types::TerminalSize;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::net::unix::pipe;

use super::Error;

#[derive(Clone, Debug)]
pub struct Terminal(Arc<OwnedFd>);

impl Terminal {
    /// What a terminal reads as the end of input.
    pub const END_OF_INPUT: &[u8] = b"\x04";

    /// Also returns its keyboard and its screen.
    pub(super) fn new(master: OwnedFd) -> io::Result<(Self, pipe::Sender, pipe::Receiver)> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let keys = pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?;
        let screen = pipe::Receiver::from_owned_fd_unchecked(master.try_clone()?)?;
        Ok((Self(Arc::new(master)), keys, screen))
    }

    pub fn resize(&self, TerminalSize { columns, rows }: TerminalSize) -> Result<(), Error> {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.0, size).map_err(Error::system("resize the terminal"))
    }
}
