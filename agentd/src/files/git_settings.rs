//! Keeps calls from changing the Git settings that the sandbox keeps the agent from changing.
//!
//! The sandbox does that with mounts, which the daemon does not see.

use std::{
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use agentd_sandbox::GIT_SETTINGS;
use agentd_types::Result;

use super::{
    error::Error,
    tree::{LastLink, Tree},
};

const MAX_POINTER_BYTES: u64 = 4096;

impl Tree {
    /// The absolute paths of the settings in the workspace, whether or not they exist.
    pub(super) fn git_settings(&self, writable: &[PathBuf]) -> Vec<PathBuf> {
        let real = |path: &Path| Some(self.locate(path, LastLink::Follow).ok()?.path);
        let entry = Path::new(".git");
        let Ok((_, found)) = self.find(entry, LastLink::Keep) else { return Vec::new() };
        let own = real(&self.pointer(entry, "gitdir:").unwrap_or_else(|| entry.into()));
        let common = own.as_ref().and_then(|own| real(&self.pointer(&own.join("commondir"), "")?));
        let settings =
            own.iter().chain(&common).flat_map(|git| GIT_SETTINGS.map(|it| git.join(it)));
        let writable: Vec<_> = writable.iter().filter_map(|path| real(path)).collect();
        let all = settings.chain((!found.is_directory()).then(|| entry.into()));
        all.filter(|path| !writable.contains(path)).map(|path| self.path.join(path)).collect()
    }

    /// The directory that a one-line file names after `prefix`.
    fn pointer(&self, file: &Path, prefix: &str) -> Option<PathBuf> {
        let (place, _) = self.find(file, LastLink::Follow).ok()?;
        let (contents, mut line) = (place.folder.open(&place.name, 0).ok()?.0, Vec::new());
        contents.take(MAX_POINTER_BYTES).read_to_end(&mut line).ok()?;
        let target = OsStr::from_bytes(line.strip_prefix(prefix.as_bytes())?.trim_ascii());
        Some(file.parent()?.join(target))
    }

    /// Refuses to create or change `path`, which has no links, if it is a setting or lies in one.
    pub(super) fn check_writable(&self, path: &Path) -> Result<()> {
        let path = self.path.join(path);
        self.refuse(|setting| path.starts_with(setting))
    }

    /// Also refuses the directories above a setting, which would take it along.
    pub(super) fn check_movable(&self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() {
            return Err(Error::Workspace.into());
        }
        let path = self.path.join(path);
        self.refuse(|setting| path.starts_with(setting) || setting.starts_with(&path))
    }

    fn refuse(&self, is_touched: impl Fn(&Path) -> bool) -> Result<()> {
        match self.protected.iter().find(|setting| is_touched(setting)) {
            Some(setting) => Err(Error::Protected(setting.clone()).into()),
            None => Ok(()),
        }
    }
}
