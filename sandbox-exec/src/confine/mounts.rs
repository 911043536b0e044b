//! Rearranges the file system in a new mount namespace: all of it read-only, and a list of mounts
//! on top.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, umask};
use rustix::fs::{CWD, FileType};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};
use serde::{Deserialize, Serialize};

/// A directory that can be passed through, but neither listed nor written.
const PASSAGE: u32 = 0o111;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) path: OsString,
    pub(crate) kind: Kind,
    /// Whether it lies in an empty file system, so that its place must be made first.
    pub(crate) needs_place: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// What was there, writable.
    Writable,
    /// What was there, read-only.
    Readable,
    /// What was there, read-only although a writable tree holds it.
    Protected,
    /// A directory that cannot be renamed or removed.
    Pinned,
    /// An empty directory that holds only the way to the mounts below it.
    Cover,
    /// A file that cannot be opened.
    Mask,
    /// The symbolic link that was there, with this target.
    Link(OsString),
    /// This directory from elsewhere, writable.
    Moved(OsString),
    /// An empty, writable directory in memory.
    Memory,
    /// A new set of terminals.
    Terminals,
}

/// `mounts` lists parents before their children.
pub(super) fn arrange(mounts: &[Mount]) -> io::Result<()> {
    let root = Path::new("/");
    set_attributes(CWD, root, libc::AT_RECURSIVE, 0).map_err(at(root))?;
    // A clone keeps the attributes that its source had at the time.
    let mut trees: Vec<Option<OwnedFd>> = mounts.iter().map(|_| None).collect();
    let mut clone_all = |writable| -> io::Result<()> {
        for (mount, tree) in mounts.iter().zip(&mut trees) {
            if let Some((source, _)) = mount.source().filter(|source| source.1 == writable) {
                *tree = clone_if_present(source).map_err(at(source))?;
            }
        }
        Ok(())
    };
    clone_all(true)?;
    set_attributes(CWD, root, libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY).map_err(at(root))?;
    clone_all(false)?;

    // The kernel will not rename what is a mount point anywhere in the namespace. These mounts end
    // up beneath the writable trees, so they make no boundary at which a move would get EXDEV.
    let of_kind = |kind| mounts.iter().filter(move |mount| mount.kind == kind).map(Mount::path);
    for path in of_kind(Kind::Pinned) {
        clone_tree(path).and_then(|tree| attach(&tree, path)).map_err(at(path))?;
    }
    let former_mask = umask(Mode::empty());
    for (mount, tree) in mounts.iter().zip(trees) {
        mount.make(tree).map_err(at(mount.path()))?;
    }
    umask(former_mask);
    of_kind(Kind::Cover).try_for_each(|path| {
        set_attributes(CWD, path, 0, libc::MOUNT_ATTR_RDONLY).map_err(at(path))
    })
}

/// Shows only the processes of this PID namespace.
pub(super) fn replace_proc() -> io::Result<()> {
    let path = Path::new("/proc");
    mount_new("proc", path, MsFlags::MS_RDONLY | MsFlags::MS_NOEXEC | access_time_flags(path)?, "")
}

/// In a user namespace, a new `/proc` is refused unless these are the same as the old one's.
fn access_time_flags(path: &Path) -> io::Result<MsFlags> {
    // The numbers are those of statfs(2).
    const ST_NOATIME: u32 = 0x400;
    const ST_NODIRATIME: u32 = 0x800;
    const ST_RELATIME: u32 = 0x1000;
    let (present, mut flags) = (rustix::fs::statfs(path)?.f_flags as u32, MsFlags::empty());
    flags.set(MsFlags::MS_NOATIME, present & ST_NOATIME != 0);
    flags.set(MsFlags::MS_NODIRATIME, present & ST_NODIRATIME != 0);
    flags.set(MsFlags::MS_STRICTATIME, present & (ST_NOATIME | ST_RELATIME) == 0);
    Ok(flags)
}

impl Mount {
    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// The tree that it shows, and whether that stays writable.
    fn source(&self) -> Option<(&Path, bool)> {
        match &self.kind {
            Kind::Writable => Some((self.path(), true)),
            Kind::Moved(source) => Some((source.as_ref(), true)),
            Kind::Readable | Kind::Protected => Some((self.path(), false)),
            Kind::Mask => Some(("/dev/null".as_ref(), false)),
            _ => None,
        }
    }

    fn make(&self, tree: Option<OwnedFd>) -> io::Result<()> {
        let path = self.path();
        if let Some(tree) = tree {
            if self.needs_place {
                make_place(path, FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode))?;
            }
            if self.kind == Kind::Mask {
                let itself = libc::AT_EMPTY_PATH;
                set_attributes(tree.as_fd(), "".as_ref(), itself, libc::MOUNT_ATTR_NODEV)?;
            }
            return attach(&tree, path);
        }
        match &self.kind {
            Kind::Link(target) => make_parents(path).and_then(|()| symlink(target, path)),
            Kind::Cover => {
                if self.needs_place {
                    make_place(path, FileType::Directory)?;
                }
                mount_new("tmpfs", path, MsFlags::empty(), &format!("mode={PASSAGE:o}"))
            }
            Kind::Memory => mount_new("tmpfs", path, MsFlags::empty(), "mode=1777"),
            Kind::Terminals => {
                let options = Some("newinstance,ptmxmode=666,mode=620");
                Ok(mount(Some("devpts"), path, Some("devpts"), MsFlags::MS_NOSUID, options)?)
            }
            _ => Ok(()),
        }
    }
}

fn make_place(path: &Path, kind: FileType) -> io::Result<()> {
    match kind {
        FileType::Directory => DirBuilder::new().recursive(true).mode(PASSAGE).create(path),
        _ => make_parents(path).and_then(|()| File::create_new(path).map(drop)),
    }
}

fn make_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| make_place(parent, FileType::Directory))
}

fn mount_new(kind: &str, path: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(mount(Some(kind), path, Some(kind), flags, Some(options))?)
}

/// A copy of the mounts at and below `path`, attached nowhere.
pub(super) fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(open_tree(CWD, path, flags)?)
}

/// Landlock refuses the start afterwards if a path that is missing was required.
fn clone_if_present(path: &Path) -> io::Result<Option<OwnedFd>> {
    match clone_tree(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        tree => tree.map(Some),
    }
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Also cuts the mounts off from the host's, whose later ones would arrive writable.
fn set_attributes(base: BorrowedFd, path: &Path, flags: i32, attr_set: u64) -> io::Result<()> {
    let propagation = libc::MS_PRIVATE;
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd: 0 };
    let (base, size) = (base.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_mount_setattr, base, path.as_ptr(), flags, &attributes, size)
    })?;
    Ok(Errno::result(result).map(drop)?)
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{path:?}: {error}"))
}
