//! Cuts an open file into chunks, around its holes, and a large one on all cores.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use crate::chunks::{Packer, Writer};
use crate::format::directory::Extent;
use crate::format::pack::{Class, MAX_CHUNK};
use crate::{Progress, Result, threads};

/// A chunk ends at every multiple of this, so that cores can share one file.
pub const SEGMENT: u64 = 32 << 20;
const BUFFER_SIZE: usize = 4 * MAX_CHUNK;
/// No file system has a hole in a file smaller than this.
const SMALLEST_BLOCK: u64 = 512;

/// The parts of a file that are not holes, cut at every multiple of [`SEGMENT`].
fn data_ranges(file: &File, size: u64) -> rustix::io::Result<Vec<Range<u64>>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    while start < size {
        let mut end = size;
        if size > SMALLEST_BLOCK {
            let found = rustix::fs::seek(file, SeekFrom::Data(start))
                .and_then(|data| Ok((data, rustix::fs::seek(file, SeekFrom::Hole(data))?)));
            match found {
                Ok((data, hole)) => (start, end) = (data, hole.min(size)),
                Err(Errno::NXIO) => break,
                Err(Errno::INVAL | Errno::OPNOTSUPP) => {}
                Err(error) => return Err(error),
            }
        }
        while start < end {
            let cut = end.min((start + 1).next_multiple_of(SEGMENT));
            ranges.push(start..cut);
            start = cut;
        }
    }
    Ok(ranges)
}

type Fail<'a> = &'a (dyn Fn(io::Error) -> crate::Error + Sync);

/// One worker's buffer and writer.
pub struct Chunker<'a> {
    packer: &'a Packer,
    progress: &'a Progress,
    writer: Writer<'a>,
    buffer: Vec<u8>,
}

impl<'a> Chunker<'a> {
    pub fn new(packer: &'a Packer, progress: &'a Progress) -> Self {
        Self {
            packer,
            progress,
            writer: Writer::new(packer, Class::Content),
            buffer: vec![0; BUFFER_SIZE],
        }
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }

    pub fn file(&mut self, file: &File, size: u64, fail: Fail) -> Result<Vec<Extent>> {
        /// One large file at a time has workers of its own, which bounds threads and memory.
        static SHARED_OUT: Mutex<()> = Mutex::new(());

        let ranges = data_ranges(file, size).map_err(|error| fail(error.into()))?;
        let read =
            |chunker: &mut Self, range: &Range<u64>| chunker.range(file, range.clone(), fail);
        let extents = if size > SEGMENT
            && let Ok(_turn) = SHARED_OUT.try_lock()
        {
            threads::map_with(
                &ranges,
                || Self::new(self.packer, self.progress),
                read,
                Self::finish,
            )?
        } else {
            ranges.iter().map(|range| read(self, range)).collect::<Result<_>>()?
        };
        Ok(extents.concat())
    }

    fn range(&mut self, file: &File, mut range: Range<u64>, fail: Fail) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        // The part of the buffer that holds the bytes from `range.start` on.
        let mut held = 0..0;
        while !range.is_empty() {
            let left = (range.end - range.start) as usize;
            if held.len() < left.min(MAX_CHUNK) {
                self.buffer.copy_within(held.clone(), 0);
                held = 0..held.len();
                let offset = range.start + held.end as u64;
                match file.read_at(&mut self.buffer[held.end..left.min(BUFFER_SIZE)], offset) {
                    Ok(0) => range.end = offset,
                    Ok(count) => held.end += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(fail(error)),
                }
                continue;
            }
            let chunk = self.writer.first_chunk(&self.buffer[held.clone()])?;
            extents.push(Extent { offset: range.start, chunk });
            range.start += u64::from(chunk.length);
            self.progress.advance(chunk.length.into());
            held.start += chunk.length as usize;
        }
        Ok(extents)
    }
}
