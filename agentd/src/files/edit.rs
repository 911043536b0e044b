//! Replaces the one occurrence of some bytes in a file of any size.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    path::Path,
    sync::{Mutex, PoisonError},
};

use agentd_types::Result;
use memchr::memmem::Finder;

use super::{
    draft::Draft,
    error::{Error, cannot},
    folder::Entry,
    read::PIECE_BYTES,
    tree::{LastLink, Tree},
};

/// Edits of one file take turns, so that none undoes another. A path's hash picks its lock.
static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

impl Tree {
    /// `old` is not empty.
    pub fn edit(&self, path: &Path, old: &[u8], new: &[u8]) -> Result<Entry> {
        let (place, _) = self.find(path, LastLink::Follow)?;
        self.check_writable(&place.path)?;
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&self.path, &place.path));
        let turn = &TURNS[hash as usize % TURNS.len()];
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);

        let failed = cannot::<io::Error>("edit", path);
        let open = |offset| place.folder.open(&place.name, offset).map_err(&failed);
        let (contents, info) = open(0)?;
        let offset = match first_two(self.stoppable(contents), old).map_err(&failed)?[..] {
            [] => return Err(Error::NoMatch(path.into()).into()),
            [offset] => offset,
            _ => return Err(Error::ManyMatches(path.into()).into()),
        };
        let edited = open(0)?.0.take(offset).chain(new).chain(open(offset + old.len() as u64)?.0);
        let mut draft = Draft::new(&place.folder).map_err(&failed)?;
        draft
            .append(self.stoppable(edited))
            .and_then(|_| draft.file.sync_data())
            .map_err(&failed)?;
        if place.entry()?.info != info {
            return Err(Error::Changed(path.into()).into());
        }
        let info = draft.publish(&place.folder, &place.name, info.mode, Some(&info));
        Ok(Entry { path: place.path.clone(), info: info.map_err(&failed)? })
    }
}

/// The offsets of the first two occurrences, which may overlap.
fn first_two(mut contents: impl Read, wanted: &[u8]) -> io::Result<Vec<u64>> {
    let finder = Finder::new(wanted);
    let (mut window, mut start, mut offsets) = (Vec::new(), 0, Vec::new());
    let step = PIECE_BYTES.max(wanted.len()) as u64;
    while (&mut contents).take(step).read_to_end(&mut window)? > 0 {
        let mut from = 0;
        while let Some(found) = finder.find(&window[from..]) {
            offsets.push(start + (from + found) as u64);
            if offsets.len() == 2 {
                return Ok(offsets);
            }
            from += found + 1;
        }
        // What stays is too short to hold an occurrence, so none is counted twice.
        let done = (window.len() + 1).saturating_sub(wanted.len());
        window.drain(..done);
        start += done as u64;
    }
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_occurrence_is_found_once_wherever_a_window_ends() {
        for offset in PIECE_BYTES - 4..=PIECE_BYTES + 1 {
            let contents = [&vec![b'.'; offset][..], b"abc", b"..."].concat();
            assert_eq!(first_two(&contents[..], b"abc").unwrap(), [offset as u64]);
        }
        assert_eq!(first_two(&b"aaa"[..], b"aa").unwrap(), [0, 1]);
    }
}
