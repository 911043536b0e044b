//! Reads a tar from someone who is not trusted, in bounded memory. The daemon does so too.

use std::{
    cell::Cell,
    io::{self, Read},
    rc::Rc,
};

use tar::{Archive, Entry};

/// The most bytes that may describe one member. The parser holds them in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Shows `visit` each member, and then reads `tar` to its end.
pub fn for_each_member<R: Read, E>(
    tar: R,
    unreadable: impl Fn(io::Error) -> E,
    mut visit: impl FnMut(&mut Entry<Metered<R>>) -> Result<(), E>,
) -> Result<(), E> {
    let allowance = Rc::new(Cell::new(MAX_HEADER_BYTES));
    let mut archive = Archive::new(Metered(tar, allowance.clone()));
    for member in archive.entries().map_err(&unreadable)? {
        let mut member = member.map_err(&unreadable)?;
        allowance.set(u64::MAX);
        visit(&mut member)?;
        allowance.set(MAX_HEADER_BYTES);
    }
    io::copy(&mut archive.into_inner().0, &mut io::sink()).map(drop).map_err(unreadable)
}

/// Fails once it has read more than the allowance.
pub struct Metered<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let too_long = || io::Error::other(format!("a header has over {MAX_HEADER_BYTES} bytes"));
        self.1.set(self.1.get().checked_sub(count as u64).ok_or_else(too_long)?);
        Ok(count)
    }
}
