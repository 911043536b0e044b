//! One inotify instance, which says in which directories something happened.
//!
//! Every file has a watch of its own. That of its directory would miss a link made to it from
//! elsewhere, and all that is written through that link.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::quota::{INSTANCES, WATCHES};
use crate::disk::{self, Inode, descriptor_path};
use crate::threads::lock;

/// A write through a memory map raises nothing but `CLOSE_WRITE`, when the map ends.
const CHANGES: WatchFlags = WatchFlags::ALL_EVENTS
    .difference(WatchFlags::ACCESS.union(WatchFlags::OPEN).union(WatchFlags::CLOSE_NOWRITE));
/// The most events that are read at once. Writers that run could otherwise keep a capture here.
const MAX_EVENTS: usize = 1 << 16;

pub struct Events {
    /// `None` only while this is dropped.
    descriptor: Option<OwnedFd>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    targets: HashMap<i32, Target>,
    /// The watch of each file.
    files: HashMap<Inode, i32>,
    /// A watch could not be had, or is not on what it was meant for.
    has_failed: bool,
}

#[derive(Clone, Copy)]
struct Target {
    directory: Inode,
    /// `None` for the directory itself.
    file: Option<Inode>,
}

pub enum Change {
    In(Inode),
    Deleted(Inode),
}

impl Events {
    pub fn new() -> Option<Self> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        INSTANCES.take().then(|| Self { descriptor: Some(descriptor), table: Mutex::default() })
    }

    /// Returns whether the directory is now watched.
    pub fn watch_directory(&self, descriptor: &OwnedFd, directory: Inode) -> bool {
        let target = Target { directory, file: None };
        self.add(descriptor_path(descriptor).as_bytes(), CHANGES, target)
    }

    /// Returns whether the entry `name` is now watched.
    pub fn watch_file(&self, parent: &OwnedFd, directory: Inode, name: &CStr, file: Inode) -> bool {
        let path = disk::join(descriptor_path(parent).as_bytes(), name.to_bytes());
        self.add(&path, CHANGES | WatchFlags::DONT_FOLLOW, Target { directory, file: Some(file) })
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.table).has_failed
    }

    pub fn directory_of(&self, file: &Inode) -> Option<Inode> {
        let table = lock(&self.table);
        Some(table.targets.get(table.files.get(file)?)?.directory)
    }

    /// Empties the kernel's queue. `None` if events were lost, or a directory was renamed, which
    /// changes what is excluded all the way down.
    pub fn drain(&self) -> Option<Vec<Change>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(self.descriptor.as_ref()?, &mut buffer);
        let (mut table, mut changes) = (lock(&self.table), Vec::new());
        while changes.len() < MAX_EVENTS && !table.has_failed {
            let (watch, flags) = match reader.next() {
                Ok(event) => (event.wd(), event.events()),
                Err(error) => return (error == Errno::AGAIN).then_some(changes),
            };
            // An overflow belongs to no watch.
            let Target { directory, file } = *table.targets.get(&watch)?;
            if flags.contains(ReadFlags::UNMOUNT)
                || (file.is_none() && flags.contains(ReadFlags::MOVE_SELF))
            {
                return None;
            }
            let has_ended = flags.contains(ReadFlags::IGNORED);
            if has_ended {
                table.targets.remove(&watch);
                WATCHES.give_back(1);
                // A newer file may have the same number by now.
                if let Some(file) = file.filter(|file| table.files.get(file) == Some(&watch)) {
                    table.files.remove(&file);
                }
            }
            let is_deleted = has_ended && file.is_none();
            changes.push(if is_deleted {
                Change::Deleted(directory)
            } else {
                Change::In(directory)
            });
        }
        None
    }

    fn add(&self, path: &[u8], flags: WatchFlags, target: Target) -> bool {
        let Some(descriptor) = self.descriptor.as_ref().filter(|_| !self.has_failed()) else {
            return false;
        };
        let added = inotify::add_watch(descriptor, path, flags);
        let mut table = lock(&self.table);
        match added {
            Ok(watch) => {
                let is_sound = match table.targets.get(&watch) {
                    Some(before) => before.file.is_some() == target.file.is_some(),
                    None => WATCHES.take(),
                };
                if is_sound {
                    table.targets.insert(watch, target);
                    table.files.extend(target.file.map(|file| (file, watch)));
                }
                table.has_failed |= !is_sound;
                is_sound
            }
            Err(Errno::ACCESS | Errno::NOENT) if target.file.is_some() => false,
            Err(_) => {
                table.has_failed = true;
                false
            }
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let (descriptor, watches) = (self.descriptor.take(), lock(&self.table).targets.len());
        // Closing waits for the kernel to free every watch, and the caller may be an async task,
        // or have a session frozen. A thread that cannot start closes it here.
        std::thread::Builder::new().spawn(move || drop(descriptor)).ok();
        WATCHES.give_back(watches);
        INSTANCES.give_back(1);
    }
}
