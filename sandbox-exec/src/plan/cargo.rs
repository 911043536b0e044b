//! Shares cargo's downloads. No variable locates them on their own. They are in cargo's home, along
//! with its locks, settings, programs and credentials.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, mkdirat, openat, statat, symlinkat, unlinkat};
use rustix::io::Errno;

use super::file_prefix::read_prefix;
use super::grant::{Grant, GrantReason};
use super::path_checker::PathChecker;
use crate::confine::PathAccess;
use crate::host::cargo_home;

const DOWNLOADS: [&str; 2] = ["registry", "git"];
const LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];
const SETTINGS: [&str; 2] = ["config.toml", "config"];

/// A settings file that has any of these strings is treated as a credential. `@` catches a password
/// in a URL.
const SECRET_MARKERS: &[&str] = &["token", "secret", "password", "[env", "env.", "@"];
const MAX_SETTINGS_BYTES: u64 = 64 << 10;
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// A file or directory in cargo's home.
struct CargoEntry {
    name: &'static str,
    real_path: PathBuf,
}

/// The parts of the user's cargo home that a sandbox may use.
#[derive(Default)]
pub(super) struct CargoHome {
    path: PathBuf,
    /// The downloads and the locks that guard them. Either both are shared, or neither is.
    writable: Vec<CargoEntry>,
    /// The settings files that hold no secret.
    readable_settings: Vec<CargoEntry>,
    /// Whether a settings file is denied. cargo fails if it finds one that it cannot read.
    has_secret_settings: bool,
}

impl CargoHome {
    /// `resolve_shareable` returns the real path of an entry, if the sandbox may write it.
    pub(super) fn find(
        checker: &PathChecker,
        resolve_shareable: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Self {
        let Some(path) = cargo_home().filter(|home| home.is_dir()) else { return Self::default() };
        let shareable =
            |name| Some(CargoEntry { name, real_path: resolve_shareable(&path.join(name))? });
        let mut writable: Vec<CargoEntry> = DOWNLOADS.into_iter().filter_map(shareable).collect();
        let all_locks: Option<Vec<CargoEntry>> = LOCKS.into_iter().map(shareable).collect();
        match all_locks {
            Some(locks) if !writable.is_empty() => writable.extend(locks),
            _ => writable.clear(),
        }

        let mut readable_settings = Vec::new();
        let mut has_secret_settings = false;
        for name in SETTINGS {
            let Some(real_path) = checker.resolve(&path.join(name)) else { continue };
            if may_hold_secret(&real_path) {
                has_secret_settings = true;
            } else {
                readable_settings.push(CargoEntry { name, real_path });
            }
        }
        Self { path, writable, readable_settings, has_secret_settings }
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        let writable = self.writable.iter().map(|entry| {
            Grant::new(entry.real_path.clone(), PathAccess::Write, GrantReason::Cache("cargo"))
        });
        let readable = self.readable_settings.iter().map(|entry| {
            Grant::new(entry.real_path.clone(), PathAccess::Read, GrantReason::Toolchain("cargo"))
        });
        writable.chain(readable)
    }

    /// The path of the user's cargo home, if that is in `directory`.
    pub(super) fn path_if_in(&self, directory: &Path) -> Option<&Path> {
        self.path.starts_with(directory).then_some(&self.path)
    }

    /// The path of the user's cargo home, if the sandbox can reach all that cargo will need there.
    ///
    /// Using it directly is better than [`link_into`](Self::link_into), because cargo rebuilds a
    /// dependency whenever the path of its source changes.
    pub(super) fn path_if_usable(&self, may_need_git: impl FnOnce() -> bool) -> Option<&Path> {
        let is_shared = |name| self.writable.iter().any(|entry| entry.name == name);
        let has_downloads = is_shared("registry") && (is_shared("git") || !may_need_git());
        (has_downloads && !self.has_secret_settings).then_some(&self.path)
    }

    /// Makes links to the shared entries in the private home's `.cargo`. It first removes the links
    /// of an earlier start, which may have been on another machine. The agent's own files stay.
    pub(super) fn link_into(&self, private_home: impl AsFd, workspace: &Path) -> Result<(), Errno> {
        let mut entries: Vec<&CargoEntry> = self.writable.iter().collect();
        // cargo reads the settings in a `.cargo` above the workspace anyway. With a link to them as
        // well, it would apply them twice.
        let is_above_workspace = self.path.ends_with(".cargo")
            && self.path.parent().is_some_and(|parent| workspace.starts_with(parent));
        if !is_above_workspace {
            entries.extend(&self.readable_settings);
        }

        let is_new =
            !entries.is_empty() && mkdirat(&private_home, ".cargo", Mode::from(0o755)).is_ok();
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = match openat(&private_home, ".cargo", flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(()),
            opened => opened?,
        };
        if !is_new {
            match self.remove_old_links(&directory) {
                // A private lock may still be there. The user's downloads must not be shared
                // without the user's locks, so nothing is linked.
                Err(Errno::ISDIR | Errno::ACCESS) => return Ok(()),
                removed => removed?,
            }
        }
        for entry in entries {
            match symlinkat(&entry.real_path, &directory, entry.name) {
                Err(Errno::EXIST | Errno::ACCESS) => {}
                linked => linked?,
            }
        }
        Ok(())
    }

    /// Also removes the sandbox's own lock files, if the user's are going to replace them.
    fn remove_old_links(&self, directory: impl AsFd) -> Result<(), Errno> {
        for name in [DOWNLOADS, LOCKS, SETTINGS].as_flattened() {
            let Ok(stat) = statat(&directory, *name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            let is_link = FileType::from_raw_mode(stat.st_mode) == FileType::Symlink;
            if is_link || (LOCKS.contains(name) && !self.writable.is_empty()) {
                unlinkat(&directory, *name, AtFlags::empty())?;
            }
        }
        Ok(())
    }
}

/// Whether the project in `workspace` has a dependency in a git repository.
pub(super) fn has_git_dependency(workspace: &Path) -> bool {
    let text = |name| {
        let bytes = read_prefix(&workspace.join(name), MAX_MANIFEST_BYTES).unwrap_or_default();
        // The limit may fall in the middle of a character.
        String::from_utf8_lossy(&bytes).into_owned()
    };
    text("Cargo.lock").contains("\"git+") || text("Cargo.toml").replace(' ', "").contains("git=")
}

/// A file that cannot be read in full is assumed to hold one.
fn may_hold_secret(settings: &Path) -> bool {
    let Some(bytes) = read_prefix(settings, MAX_SETTINGS_BYTES) else { return true };
    if bytes.len() as u64 >= MAX_SETTINGS_BYTES {
        return true;
    }
    let text = String::from_utf8_lossy(&bytes).to_lowercase();
    SECRET_MARKERS.iter().any(|marker| text.contains(marker))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_manifest_is_searched_up_to_the_size_limit() {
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
