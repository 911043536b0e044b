//! Shares cargo's downloads. They have no variable of their own: they lie in cargo's home, beside
//! its locks, its settings, its programs and its credentials.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, mkdirat, openat, statat, symlinkat, unlinkat};
use rustix::io::Errno;

use super::defaults::{Bounds, Grant, Origin};
use super::lookup::head;
use crate::confine::Access;
use crate::environment::cargo_home;

const DOWNLOADS: [&str; 2] = ["registry", "git"];
const LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];
const SETTINGS: [&str; 2] = ["config.toml", "config"];

/// Settings with any of these words in them are taken for credentials. `@` marks one in an address.
const SECRET_WORDS: &[&str] = &["token", "secret", "password", "[env", "env.", "@"];
const MAX_SETTINGS_BYTES: u64 = 64 << 10;
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// A name in cargo's home, and its real path.
type Entry = (&'static str, PathBuf);

/// The parts of the user's cargo home that a sandbox may use.
#[derive(Default)]
pub(super) struct Cargo {
    home: PathBuf,
    /// Downloads, and the locks that guard them: either is useless without the other.
    shared: Vec<Entry>,
    settings: Vec<Entry>,
    /// cargo stops at settings that it cannot read.
    has_secret_settings: bool,
}

impl Cargo {
    pub(super) fn find(bounds: &Bounds, share: impl Fn(&Path) -> Option<PathBuf>) -> Self {
        let Some(home) = cargo_home().filter(|home| home.is_dir()) else { return Self::default() };
        let entry = |name: &&'static str| Some((*name, share(&home.join(name))?));
        let mut shared: Vec<Entry> = DOWNLOADS.iter().filter_map(entry).collect();
        match LOCKS.iter().map(entry).collect::<Option<Vec<_>>>() {
            Some(locks) if !shared.is_empty() => shared.extend(locks),
            _ => shared.clear(),
        }
        let (settings, secret): (Vec<_>, Vec<_>) = (SETTINGS.iter())
            .filter_map(|name| Some((*name, bounds.editable.resolve(&home.join(name))?)))
            .partition(|(_, path)| holds_no_secret(path));
        Self { home, shared, settings, has_secret_settings: !secret.is_empty() }
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        let grant =
            |access, origin| move |(_, path): &Entry| Grant::new(path.clone(), access, origin);
        (self.shared.iter().map(grant(Access::Write, Origin::Cache("cargo"))))
            .chain(self.settings.iter().map(grant(Access::Read, Origin::Toolchain("cargo"))))
    }

    /// The user's cargo home, if cargo will need nothing there that it cannot reach. That beats
    /// links, because cargo builds a dependency again whenever the path of its source changes.
    pub(super) fn usable_home(&self, may_need_git: impl FnOnce() -> bool) -> Option<&Path> {
        let has = |name| self.shared.iter().any(|(shared, _)| *shared == name);
        let is_whole = has("registry") && (has("git") || !may_need_git());
        (is_whole && !self.has_secret_settings).then_some(&self.home)
    }

    /// Links what is shared into `.cargo` in the private home, and removes the links of an earlier
    /// start, which may have been on another machine. What the agent put there stays.
    pub(super) fn link_into(&self, private_home: impl AsFd, workspace: &Path) -> Result<(), Errno> {
        // cargo finds the settings above a workspace by itself, and would apply them twice.
        let is_above = self.home.ends_with(".cargo")
            && self.home.parent().is_some_and(|parent| workspace.starts_with(parent));
        let settings = self.settings.iter().filter(|_| !is_above);
        let wanted: Vec<&Entry> = self.shared.iter().chain(settings).collect();
        let is_new =
            !wanted.is_empty() && mkdirat(&private_home, ".cargo", Mode::from(0o755)).is_ok();
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = match openat(&private_home, ".cargo", flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(()),
            opened => opened?,
        };
        for name in [DOWNLOADS, LOCKS, SETTINGS].as_flattened().iter().filter(|_| !is_new) {
            let Ok(present) = statat(&directory, *name, AtFlags::SYMLINK_NOFOLLOW) else {
                continue;
            };
            let is_link = FileType::from_raw_mode(present.st_mode) == FileType::Symlink;
            if is_link || (LOCKS.contains(name) && !self.shared.is_empty()) {
                match unlinkat(&directory, *name, AtFlags::empty()) {
                    // Without the user's locks, the user's downloads must not be linked.
                    Err(Errno::ISDIR | Errno::ACCESS) => return Ok(()),
                    removed => removed?,
                }
            }
        }
        wanted.into_iter().try_for_each(|(name, path)| match symlinkat(path, &directory, *name) {
            Err(Errno::EXIST | Errno::ACCESS) => Ok(()),
            linked => linked,
        })
    }
}

/// Whether the project in `workspace` names a dependency in a git repository.
pub(super) fn has_git_dependency(workspace: &Path) -> bool {
    let text = |name| {
        let bytes = head(&workspace.join(name), MAX_MANIFEST_BYTES).unwrap_or_default();
        // The cut may fall inside a character.
        String::from_utf8_lossy(&bytes).into_owned()
    };
    text("Cargo.lock").contains("\"git+") || text("Cargo.toml").replace(' ', "").contains("git=")
}

fn holds_no_secret(settings: &Path) -> bool {
    let bytes = head(settings, MAX_SETTINGS_BYTES);
    bytes.filter(|bytes| (bytes.len() as u64) < MAX_SETTINGS_BYTES).is_some_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        !SECRET_WORDS.iter().any(|word| text.contains(word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_the_limit_of_a_manifest_is_ignored() {
        let workspace = tempfile::tempdir().unwrap();
        let is_found = |text: String| {
            std::fs::write(workspace.path().join("Cargo.lock"), text).unwrap();
            has_git_dependency(workspace.path())
        };
        let filler = "é".repeat(MAX_MANIFEST_BYTES as usize / 2);
        assert!(is_found(format!("\"git+{filler}")));
        assert!(!is_found(format!("{filler}\"git+")));
    }
}
