//! Looks paths up as the kernel would, and tells which of them an agent could have steered.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// As many links as the kernel follows in one lookup.
const MAX_LINKS: usize = 40;

/// Where an absolute path leads, whether or not anything is there.
pub(super) struct Lookup {
    pub(super) end: PathBuf,
    /// Where each link on the way lies.
    pub(super) links: Vec<PathBuf>,
}

impl Lookup {
    /// `None` if the links form a loop.
    pub(super) fn of(path: &Path) -> Option<Self> {
        if let Some(end) = if_real(path) {
            return Some(Self { end, links: Vec::new() });
        }
        let mut lookup = Self { end: "/".into(), links: Vec::new() };
        lookup.walk(path).map(|()| lookup)
    }

    fn walk(&mut self, path: &Path) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.end.pop()),
                Component::RootDir | Component::Prefix(_) => self.end = "/".into(),
                Component::Normal(name) => {
                    self.end.push(name);
                    let Ok(target) = self.end.read_link() else { continue };
                    if self.links.len() == MAX_LINKS {
                        return None;
                    }
                    self.links.push(self.end.clone());
                    self.end.pop();
                    self.walk(&target)?;
                }
            }
        }
        Some(())
    }
}

/// The trees that an agent can change. Nothing in them may decide what its next start can reach.
pub(super) struct Editable(pub(super) Vec<PathBuf>);

impl Editable {
    pub(super) fn holds(&self, real: &Path) -> bool {
        self.0.iter().any(|tree| real.starts_with(tree))
    }

    /// The real path of something that exists, unless a link on the way could have been planted.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let Lookup { end, links } = path.exists().then(|| Lookup::of(path))??;
        (!links.iter().any(|link| self.holds(link))).then_some(end)
    }

    /// The same, for something that the agent cannot change either.
    pub(super) fn resolve_fixed(&self, path: &Path) -> Option<PathBuf> {
        self.resolve(path).filter(|real| !self.holds(real))
    }
}

/// `path`, if no link and no `..` is on the way to it, as far as that way exists. Most paths are such,
/// and one call then spares one for each name.
pub(super) fn if_real(path: &Path) -> Option<PathBuf> {
    if path.is_relative() || path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(Errno::NOENT)).then(|| path.components().collect())
}

/// The first bytes of a regular file. It neither follows a last link nor waits on a FIFO.
pub(super) fn head(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let size = file.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut bytes = Vec::with_capacity(usize::try_from(size.min(limit)).ok()?);
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
