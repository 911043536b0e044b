//! Rearranges the file system in a new mount namespace. It makes everything read-only, and then
//! adds a list of mounts on top.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::NixPath;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, umask};
use rustix::fs::{CWD, FileType};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};
use serde::{Deserialize, Serialize};

/// The mode of a directory that can be passed through, but neither listed nor written.
const SEARCH_ONLY_MODE: u32 = 0o111;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) path: OsString,
    pub(crate) kind: MountKind,
    /// The host's file or directory that is mounted, if that is not the one at `path`.
    pub(crate) source: Option<OsString>,
    /// Whether the sandbox would have nothing at `path`, so that the mount point must be created.
    pub(crate) needs_mount_point: bool,
}

/// What the sandbox sees at a mount's path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MountKind {
    /// The host's file or directory, writable.
    Writable,
    /// The host's file or directory, read-only.
    ReadOnly,
    /// The host's file or directory, read-only although it is inside a writable tree.
    Protected,
    /// The host's directory, which cannot be renamed or removed.
    Pinned,
    /// A read-only directory that holds nothing but the mount points of the mounts below it.
    HiddenDirectory,
    /// A file that cannot be opened.
    HiddenFile,
    /// A copy of the host's symbolic link, which has this target.
    Symlink(OsString),
    /// The private temporary directory, in place of the host's.
    PrivateTmp,
    /// The private home, in place of the user's. It already has the links and the mount points of the
    /// mounts that are directly in it.
    PrivateHome,
    /// An empty, writable directory in memory.
    Tmpfs,
    /// Read-only copies of the files in the host's directory, which belong to the sandbox's user.
    OwnedCopy,
    /// A new set of terminals.
    Devpts,
}

/// The host's file or directory that a bind mount shows.
struct BindSource<'a> {
    path: &'a Path,
    is_writable: bool,
}

/// The mount through which `path` is seen. `mounts` must have parents first.
pub(crate) fn enclosing_mount<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    mounts.iter().rfind(|mount| mount.kind != MountKind::Pinned && path.starts_with(mount.path()))
}

/// Where the host has what a sandbox with these mounts has at `path`.
pub(crate) fn path_on_host(mounts: &[Mount], path: &Path) -> PathBuf {
    let mount = enclosing_mount(mounts, path);
    mount
        .and_then(|mount| rebase(path, mount.path(), mount.source()?))
        .unwrap_or_else(|| path.into())
}

/// Where a sandbox with these mounts has what the host has at `path`.
pub(crate) fn path_in_sandbox(mounts: &[Mount], path: &Path) -> PathBuf {
    let moved = mounts.iter().find_map(|mount| rebase(path, mount.source()?, mount.path()));
    moved.unwrap_or_else(|| path.into())
}

/// The path that is to `to` as `path` is to `from`. It is `None` if `path` is not in `from`.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
}

/// Makes the mounts. The list must have parents before their children.
pub(super) fn apply(mounts: &[Mount]) -> io::Result<()> {
    let root = Path::new("/");
    set_attributes(CWD, root, libc::AT_RECURSIVE, 0).map_err(error_at(root))?;
    // A clone keeps the attributes that its source had at the time. So the writable sources are
    // cloned before the root becomes read-only, and the others afterwards.
    let mut clones: Vec<Option<OwnedFd>> = mounts.iter().map(|_| None).collect();
    let mut clone_sources = |writable| -> io::Result<()> {
        for (mount, clone) in mounts.iter().zip(&mut clones) {
            if let Some(source) = mount.bind_source()
                && source.is_writable == writable
            {
                *clone = clone_if_present(source.path).map_err(error_at(source.path))?;
            }
        }
        Ok(())
    };
    clone_sources(true)?;
    set_attributes(CWD, root, libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY)
        .map_err(error_at(root))?;
    clone_sources(false)?;

    // The kernel will not rename a directory that is a mount point anywhere in the namespace. These
    // mounts are made first, so the writable trees are mounted over them. They therefore add no
    // mount boundary inside those trees, at which moving a file would fail with EXDEV.
    let of_kind = |kind| mounts.iter().filter(move |mount| mount.kind == kind);
    for path in of_kind(MountKind::Pinned).map(Mount::host_path) {
        clone_tree(path).and_then(|clone| attach(&clone, path)).map_err(error_at(path))?;
    }
    let previous_umask = umask(Mode::empty());
    let is_new_at_top =
        |mount: &&Mount| mount.needs_mount_point && mount.path().parent() == Some(root);
    let new_at_top = mounts.iter().find(is_new_at_top);
    if let Some(mount) = new_at_top {
        replace_root(mount.path()).map_err(error_at(root))?;
    }
    for (mount, clone) in mounts.iter().zip(clones) {
        mount.create(clone).map_err(error_at(mount.path()))?;
    }
    umask(previous_umask);
    // These had to stay writable until the mount points in them had been created.
    let hidden = of_kind(MountKind::HiddenDirectory).map(Mount::path);
    for path in hidden.chain(new_at_top.map(|_| root)) {
        set_attributes(CWD, path, 0, libc::MOUNT_ATTR_RDONLY).map_err(error_at(path))?;
    }
    Ok(())
}

/// Nothing can be created in the host's root. This changes to a root in memory that has all of the
/// host's entries except `left_out`.
fn replace_root(left_out: &Path) -> io::Result<()> {
    let entries = fs::read_dir("/")?.collect::<io::Result<Vec<_>>>()?;
    let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&tmpfs, "mode", "755")?;
    fsconfig_create(&tmpfs)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    let new_root = fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?;
    // Until the `chroot`, an absolute path still starts at the host's root.
    attach(&new_root, Path::new("/"))?;
    rustix::process::fchdir(&new_root)?;
    for entry in entries.iter().filter(|entry| entry.path() != left_out) {
        let name = PathBuf::from(entry.file_name());
        if let Ok(target) = entry.path().read_link() {
            symlink(target, name)?;
        } else if let Ok(clone) = clone_tree(&entry.path()) {
            // What cannot be cloned, such as a stale network mount, could not be used either.
            let file_type = if entry.file_type()?.is_dir() {
                FileType::Directory
            } else {
                FileType::RegularFile
            };
            create_mount_point(&name, file_type)?;
            attach(&clone, &name)?;
        }
    }
    std::os::unix::fs::chroot(".")
}

/// Mounts a `/proc` that shows only the processes of this PID namespace.
pub(super) fn replace_proc() -> io::Result<()> {
    let path = Path::new("/proc");
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOEXEC | access_time_flags(path)?;
    mount_file_system("proc", path, flags, "")
}

/// In a user namespace, the kernel refuses a new `/proc` unless these flags match the old one's.
fn access_time_flags(path: &Path) -> io::Result<MsFlags> {
    // The numbers are those of statfs(2).
    const ST_NOATIME: u32 = 0x400;
    const ST_NODIRATIME: u32 = 0x800;
    const ST_RELATIME: u32 = 0x1000;
    let current = rustix::fs::statfs(path)?.f_flags as u32;
    let mut flags = MsFlags::empty();
    flags.set(MsFlags::MS_NOATIME, current & ST_NOATIME != 0);
    flags.set(MsFlags::MS_NODIRATIME, current & ST_NODIRATIME != 0);
    flags.set(MsFlags::MS_STRICTATIME, current & (ST_NOATIME | ST_RELATIME) == 0);
    Ok(flags)
}

impl MountKind {
    /// Whether the mount is a writable directory of the sandbox's own, in place of the host's.
    pub(crate) fn is_private_directory(&self) -> bool {
        matches!(self, Self::PrivateTmp | Self::PrivateHome | Self::Tmpfs)
    }

    /// Whether the mount hides whatever the host has below its path.
    pub(crate) fn hides_host_files(&self) -> bool {
        self.is_private_directory() || *self == Self::HiddenDirectory
    }
}

impl Mount {
    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub(crate) fn source(&self) -> Option<&Path> {
        self.source.as_deref().map(Path::new)
    }

    /// Where the host has what is mounted.
    pub(crate) fn host_path(&self) -> &Path {
        self.source().unwrap_or(self.path())
    }

    fn bind_source(&self) -> Option<BindSource<'_>> {
        let writable = |path| Some(BindSource { path, is_writable: true });
        let read_only = |path| Some(BindSource { path, is_writable: false });
        match &self.kind {
            MountKind::Writable | MountKind::PrivateTmp | MountKind::PrivateHome => {
                writable(self.host_path())
            }
            MountKind::ReadOnly | MountKind::Protected => read_only(self.host_path()),
            MountKind::HiddenFile => read_only(Path::new("/dev/null")),
            _ => None,
        }
    }

    /// `clone` is the clone of the bind source, if the mount has a source and that exists.
    fn create(&self, clone: Option<OwnedFd>) -> io::Result<()> {
        let path = self.path();
        if let Some(clone) = clone {
            if self.needs_mount_point {
                let file_type = FileType::from_raw_mode(rustix::fs::fstat(&clone)?.st_mode);
                create_mount_point(path, file_type)?;
            }
            if self.kind == MountKind::HiddenFile {
                // The source is `/dev/null`, and a device on a `nodev` mount cannot be opened.
                let flags = libc::AT_EMPTY_PATH;
                set_attributes(clone.as_fd(), "".as_ref(), flags, libc::MOUNT_ATTR_NODEV)?;
            }
            return attach(&clone, path);
        }
        match &self.kind {
            MountKind::Symlink(target) if self.needs_mount_point => {
                create_parents(path)?;
                symlink(target, path)
            }
            MountKind::HiddenDirectory => {
                if self.needs_mount_point {
                    // The mount covers this mode. The directory may be on the host's disk, where its
                    // owner must be able to list it in order to delete it.
                    create_parents(path)?;
                    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                }
                let options = format!("mode={SEARCH_ONLY_MODE:o}");
                mount_file_system("tmpfs", path, MsFlags::empty(), &options)
            }
            MountKind::Tmpfs => mount_file_system("tmpfs", path, MsFlags::empty(), "mode=1777"),
            MountKind::OwnedCopy => mount_owned_copy(path),
            MountKind::Devpts => {
                let options = Some("newinstance,ptmxmode=666,mode=620");
                Ok(mount(Some("devpts"), path, Some("devpts"), MsFlags::MS_NOSUID, options)?)
            }
            _ => Ok(()),
        }
    }
}

fn mount_owned_copy(directory: &Path) -> io::Result<()> {
    let paths = directory.read_dir()?.flatten().map(|entry| entry.path());
    let files: Vec<_> = paths.filter_map(|path| Some((fs::read(&path).ok()?, path))).collect();
    mount_file_system("tmpfs", directory, MsFlags::empty(), "mode=755")?;
    for (contents, path) in files {
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o644)
            .open(path)?
            .write_all(&contents)?;
    }
    set_attributes(CWD, directory, 0, libc::MOUNT_ATTR_RDONLY)
}

fn create_mount_point(path: &Path, file_type: FileType) -> io::Result<()> {
    if file_type == FileType::Directory {
        return DirBuilder::new().recursive(true).mode(SEARCH_ONLY_MODE).create(path);
    }
    create_parents(path)?;
    File::create_new(path).map(drop)
}

fn create_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| create_mount_point(parent, FileType::Directory))
}

fn mount_file_system(name: &str, path: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(mount(Some(name), path, Some(name), flags, Some(options))?)
}

/// Makes a detached copy of the mounts at and below `path`.
pub(super) fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(open_tree(CWD, path, flags)?)
}

/// A missing path is not an error here. If it was required, its Landlock rule fails the start later.
fn clone_if_present(path: &Path) -> io::Result<Option<OwnedFd>> {
    match clone_tree(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        clone => clone.map(Some),
    }
}

fn attach(clone: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(clone, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Sets attributes on mounts, and also makes them private. Otherwise a mount that the host makes
/// later would appear in the sandbox, and would be writable.
fn set_attributes(directory: BorrowedFd, path: &Path, flags: i32, attr_set: u64) -> io::Result<()> {
    let propagation = libc::MS_PRIVATE;
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd: 0 };
    let directory = directory.as_raw_fd();
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_mount_setattr, directory, path.as_ptr(), flags, &attributes, size)
    })?;
    Ok(Errno::result(result).map(drop)?)
}

/// Returns a function for `map_err` that puts `path` in the message.
fn error_at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{path:?}: {error}"))
}
