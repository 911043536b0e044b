//! Stops and continues all of a supervisor's descendants, unnoticed by the shells among them.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::process::{Process, children, descendants};

/// How long a freeze may take before it is undone.
const FREEZE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long parents get to stop before their children are stopped regardless.
const GENERATION_TIMEOUT: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_micros(200);
/// How the ring of a Linux AIO context appears among the maps of its process.
const AIO_RING: &str = "/[aio] (deleted)";

#[derive(Default)]
pub(super) struct Freezer {
    /// Freezes that have not had their thaw.
    holds: usize,
    /// Parents first. What was stopped beforehand is not here, and so stays stopped.
    stopped: Vec<Process>,
    known: HashSet<(u32, u64)>,
}

impl Freezer {
    pub(super) fn is_frozen(&self) -> bool {
        self.holds > 0
    }

    pub(super) fn freeze(&mut self) -> io::Result<()> {
        self.holds += 1;
        self.stop_all().inspect_err(|_| self.thaw())
    }

    /// Children go first, so that no parent wakes to find its child stopped.
    pub(super) fn thaw(&mut self) {
        self.holds = self.holds.saturating_sub(1);
        if self.holds == 0 {
            self.known.clear();
            for process in self.stopped.drain(..).rev() {
                // One that cannot be signalled was never stopped, and the rest must still go on.
                let _ = process.signal(libc::SIGCONT);
            }
        }
    }

    /// Walks the tree until it finds nothing running, since orphans move up behind the walk.
    fn stop_all(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + FREEZE_TIMEOUT;
        loop {
            let mut generation = children([std::process::id()]);
            while !generation.is_empty() && Instant::now() < deadline {
                self.stop(&generation)?;
                generation = children(generation.iter().map(|process| process.pid));
            }
            let Some(running) = descendants().into_iter().find(|each| !self.holds_still(each))
            else {
                return Ok(());
            };
            if Instant::now() >= deadline {
                let (pid, limit) = (running.pid, FREEZE_TIMEOUT.as_secs());
                return Err(io::Error::other(format!("process {pid} did not stop in {limit} s")));
            }
        }
    }

    /// Waits for the signals to take effect, or a parent could still see its child stop.
    fn stop(&mut self, generation: &[Process]) -> io::Result<()> {
        for process in generation.iter().filter(|process| !is_still(process)) {
            process.signal(libc::SIGSTOP)?;
            if self.known.insert(process.identity()) {
                self.stopped.push(*process);
            }
        }
        let deadline = Instant::now() + GENERATION_TIMEOUT;
        for process in generation {
            while !is_still(process) && Instant::now() < deadline {
                std::thread::sleep(PAUSE);
            }
        }
        Ok(())
    }

    /// A parent in `vfork` cannot stop before its child goes on, and runs no code until it has.
    fn holds_still(&self, process: &Process) -> bool {
        let is_in_vfork = || {
            self.known.contains(&process.identity())
                && process.threads().all(|thread| is_halted(&thread) || thread.is_uninterruptible())
                && !children([process.pid]).is_empty()
        };
        is_still(process) || is_in_vfork()
    }
}

fn is_still(process: &Process) -> bool {
    process.threads().all(|thread| is_halted(&thread))
}

fn is_halted(thread: &Process) -> bool {
    thread.is_stopped() || thread.has_ended()
}

/// The files that descendants have mapped shared and writable. Writes to those leave no timestamp.
///
/// An AIO ring is listed too. Its writes raise no inotify event, and a name that leads nowhere
/// makes a capture look at every file.
pub(super) fn mapped_writable() -> Vec<OsString> {
    let mut files = BTreeSet::new();
    for process in descendants() {
        let read = || fs::read(format!("/proc/{}/maps", process.pid));
        let maps = crate::as_owner_if_denied(process.pid, read).unwrap_or_default();
        files.extend(maps.split(|&byte| byte == b'\n').filter_map(shared_writable_file));
    }
    files.into_iter().collect()
}

fn shared_writable_file(mapping: &[u8]) -> Option<OsString> {
    let mut fields = mapping.splitn(6, |&byte| byte == b' ');
    let [_, b'w', _, b's'] = fields.nth(1)? else { return None };
    let mut rest = fields.nth(3)?.trim_ascii_start();
    let mut path = Vec::new();
    // A newline is the only byte that the kernel escapes here.
    while let Some((&byte, tail)) = rest.split_first() {
        let (byte, tail) = rest.strip_prefix(br"\012").map_or((byte, tail), |tail| (b'\n', tail));
        path.push(byte);
        rest = tail;
    }
    // Other anonymous and deleted mappings have names that lead nowhere.
    Some(OsString::from_vec(path)).filter(|path| path == AIO_RING || fs::metadata(path).is_ok())
}
