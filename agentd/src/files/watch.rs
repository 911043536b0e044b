//! Reports the changes under a directory, with one inotify watch for each directory in it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, ErrorCode, Result};
use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};
use tokio::net::unix::pipe;

use super::{
    disk::path_of,
    draft::TEMPORARY_PREFIX,
    error::{cannot, is_out_of_reach},
    folder::Handle,
    ignored::Ignored,
    source::Outlet,
    tree::{LastLink, Tree, check_depth},
    walk::Scope,
};

/// How many directories one watch may cover.
const MAX_DIRECTORIES: usize = 16_384;
const BUFFER_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Created,
    Modified,
    Removed,
    Overflow,
}

#[derive(PartialEq, Eq)]
pub struct Event {
    pub path: PathBuf,
    pub kind: EventKind,
    pub is_directory: bool,
}

#[derive(Clone)]
struct Watched {
    path: PathBuf,
    /// That of its entries, from 1.
    depth: usize,
    ignored: Ignored,
}

struct Watcher<'a> {
    tree: &'a Tree,
    scope: Scope,
    inotify: &'a pipe::Receiver,
    watched: HashMap<i32, Watched>,
    out: &'a Outlet<Option<Event>>,
}

impl Tree {
    /// Sends None once the watch is in place. It ends well with the sandbox or the directory.
    pub fn watch(&self, path: &Path, scope: Scope, out: &Outlet<Option<Event>>) -> Result<()> {
        let (place, _) = self.find(path, LastLink::Follow)?;
        let failed = cannot::<io::Error>("watch", path);
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).map_err(refused);
        let inotify = inotify.and_then(pipe::Receiver::from_owned_fd_unchecked);
        let inotify = inotify.map_err(&failed)?;
        let top = Watched { path: place.path.clone(), depth: 1, ignored: scope.ignored(&place) };
        let watched = HashMap::new();
        let mut watcher = Watcher { tree: self, scope, inotify: &inotify, watched, out };
        watcher.add(&place.enter()?, top.clone(), false).map_err(&failed)?;
        // The kernel does not report the end of a directory that is held open.
        drop(place);
        out.send(None)?;

        let mut buffer = vec![MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&inotify, &mut buffer);
        let mut follow = || -> Result<()> {
            while !watcher.watched.is_empty() {
                self.check_running()?;
                match reader.next() {
                    Err(Errno::AGAIN) => {
                        self.wait(inotify.readable())?.map_err(&failed)?;
                        // Clears the readiness. The loop then reads until nothing is left.
                        inotify.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
                    }
                    Err(error) => return Err(failed(error.into())),
                    Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        watcher.start_over(top.clone())?;
                    }
                    Ok(event) => {
                        let name = event.file_name().map(|it| OsStr::from_bytes(it.to_bytes()));
                        watcher.handle(event.wd(), event.events(), name)?;
                    }
                }
            }
            Ok(())
        };
        follow().or_else(|failure| if self.stop.is_cancelled() { Ok(()) } else { Err(failure) })
    }
}

impl Watcher<'_> {
    /// Watches a directory and those below. What a `new` one holds came unseen, and is reported.
    fn add(&mut self, folder: &Handle, mut watched: Watched, new: bool) -> io::Result<()> {
        let count = self.watched.len() + 1;
        ApiError::check_limit("the number of watched directories", count, MAX_DIRECTORIES)
            .and(check_depth(watched.depth - 1))
            .and(self.tree.check_running())
            .map_err(io::Error::other)?;
        let flags = WatchFlags::CREATE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            | WatchFlags::MOVE_SELF
            | WatchFlags::EXCL_UNLINK;
        let id = inotify::add_watch(self.inotify, path_of(folder.fd()?), flags).map_err(refused)?;
        watched.ignored = watched.ignored.within(folder, &watched.path);
        self.watched.insert(id, watched.clone());
        for name in folder.names()? {
            let Ok(info) = folder.stat(&name) else { continue };
            let (path, is_directory) = (watched.path.join(&name), info.is_directory());
            if watched.ignored.has(&path, is_directory) {
                continue;
            }
            if new {
                self.send(&path, EventKind::Created, is_directory).map_err(io::Error::other)?;
            }
            if is_directory && let Some(below) = self.below(&watched, path) {
                match folder.enter(&name).and_then(|folder| self.add(&folder, below, new)) {
                    Err(error) if is_out_of_reach(&error) => {}
                    added => added?,
                }
            }
        }
        Ok(())
    }

    /// Like `add`, for a directory that may since have gone, or become a link.
    fn add_path(&mut self, watched: Watched, new: bool) -> Result<()> {
        let path = watched.path.clone();
        let found = self.tree.find(&path, LastLink::Keep).ok().filter(|(it, _)| it.path == path);
        let Some((place, _)) = found else { return Ok(()) };
        match place.folder.enter(&place.name).and_then(|folder| self.add(&folder, watched, new)) {
            Err(error) if is_out_of_reach(&error) => Ok(()),
            added => added.map_err(cannot("watch", &path)),
        }
    }

    fn below(&self, above: &Watched, path: PathBuf) -> Option<Watched> {
        let has_room = self.scope.depth.is_none_or(|depth| above.depth < depth);
        has_room.then(|| Watched { path, depth: above.depth + 1, ignored: above.ignored.clone() })
    }

    /// A watch follows its directory, which may have been moved out of the workspace.
    fn forget(&mut self, path: &Path) {
        for (id, _) in self.watched.extract_if(|_, watched| watched.path.starts_with(path)) {
            inotify::remove_watch(self.inotify, id).ok();
        }
    }

    fn start_over(&mut self, top: Watched) -> Result<()> {
        let path = top.path.clone();
        self.forget(&path);
        self.add_path(top, false)?;
        self.send(&path, EventKind::Overflow, true)
    }

    fn handle(&mut self, id: i32, flags: ReadFlags, name: Option<&OsStr>) -> Result<()> {
        let Some(watched) = self.watched.get(&id).cloned() else { return Ok(()) };
        let Some(name) = name else {
            if watched.depth == 1 && flags.intersects(ReadFlags::IGNORED | ReadFlags::MOVE_SELF) {
                self.forget(&watched.path);
                self.send(&watched.path, EventKind::Removed, true)?;
            } else if flags.contains(ReadFlags::IGNORED) {
                self.watched.remove(&id);
            }
            return Ok(());
        };
        let kind = if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            EventKind::Created
        } else if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            EventKind::Removed
        } else {
            EventKind::Modified
        };
        let (path, is_directory) = (watched.path.join(name), flags.contains(ReadFlags::ISDIR));
        if is_draft(name, kind) || watched.ignored.has(&path, is_directory) {
            return Ok(());
        }
        self.send(&path, kind, is_directory)?;
        if is_directory && flags.contains(ReadFlags::MOVED_FROM) {
            self.forget(&path);
        } else if is_directory
            && kind == EventKind::Created
            && let Some(below) = self.below(&watched, path)
        {
            self.add_path(below, true)?;
        }
        Ok(())
    }

    fn send(&self, path: &Path, kind: EventKind, is_directory: bool) -> Result<()> {
        self.out.send(Some(Event { path: path.into(), kind, is_directory }))
    }
}

/// The kernel calls a file that has no name yet `#` and its inode number.
fn is_draft(name: &OsStr, kind: EventKind) -> bool {
    let number = name.as_bytes().strip_prefix(b"#").filter(|_| kind == EventKind::Modified);
    name.as_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())
        || number.is_some_and(|it| !it.is_empty() && it.iter().all(u8::is_ascii_digit))
}

fn refused(error: Errno) -> io::Error {
    if !matches!(error, Errno::NOSPC | Errno::MFILE) {
        return error.into();
    }
    let fix = "Watch less, or raise fs.inotify.max_user_watches and max_user_instances.";
    io::Error::other(ApiError::new(
        ErrorCode::LimitExceeded,
        "the kernel allows no more watches",
        fix,
    ))
}
