//! The user's settings, as they are copied into a private home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::file_prefix::read_prefix;
use super::path_checker::PathChecker;
use crate::credentials::{has_token_in_path, is_secret, proxy_without_login, without_logins};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Below these the user chooses the names, so a name says nothing about its value.
const FREE_NAME_PREFIXES: &[&str] = &["alias.", "color.", "tools."];

const CA_FILE_SETTINGS: &[&str] = &["cafile", "cert", "http.sslcainfo"];

/// The files to put in a private home, and what they need.
#[derive(Default)]
pub(super) struct SettingsCopy {
    /// Each file's path in the home, and its contents.
    pub(super) files: Vec<(PathBuf, Vec<u8>)>,
    /// The files and directories that the settings name, which must be readable.
    pub(super) named_paths: Vec<PathBuf>,
    /// Those of them that hold CA certificates.
    pub(super) ca_files: Vec<PathBuf>,
    /// For each file, the settings that are left out or have lost their login.
    pub(super) left_out: BTreeMap<PathBuf, BTreeSet<String>>,
    /// What works differently in the sandbox, without any error to show it.
    pub(super) warnings: Vec<String>,
}

impl SettingsCopy {
    /// Reads one of the user's files. Returns `None` if it is missing, or if the agent could have
    /// written it.
    pub(super) fn read(&mut self, file: &Path, checker: &PathChecker) -> Option<Vec<u8>> {
        let bytes = read_prefix(&checker.resolve_trusted(file)?, MAX_FILE_BYTES + 1)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            self.warnings.push(format!("{} is left out, because it is over 1 MiB", file.display()));
            return None;
        }
        Some(bytes)
    }

    /// Returns what may be copied of a setting's value, and notes what may not.
    pub(super) fn filter(&mut self, file: &Path, name: &str, value: &str) -> Option<String> {
        // A name may start with the URL that it applies to.
        let last_part = name.rsplit([':', '.']).next().unwrap_or(name);
        let is_users_word = FREE_NAME_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let kept = if is_secret(if is_users_word { "" } else { last_part }, value)
            || without_logins(name) != name
            || has_token_in_path(name)
        {
            None
        } else if last_part.ends_with("proxy") {
            Some(proxy_without_login(value))
        } else {
            Some(without_logins(value))
        };
        if has_token_in_path(value) && !is_users_word {
            let file = file.display();
            self.warnings.push(format!(
                "{last_part} in {file} is left out, because its URL seems to hold a token: give the tool that setting in a variable, with --pass-env"
            ));
        }
        if has_token_in_path(name) {
            self.leave_out(file, last_part);
        } else if kept.as_deref() != Some(value) {
            self.leave_out(file, name);
        }
        kept
    }

    pub(super) fn leave_out(&mut self, file: &Path, name: &str) {
        self.left_out.entry(file.into()).or_default().insert(without_logins(name));
    }

    /// Notes that a setting names a path. Returns its real path, with `~` as the user's own home.
    pub(super) fn name_path(&mut self, setting: &str, value: &str, user_home: &Path) -> String {
        let path =
            value.strip_prefix("~/").map_or_else(|| value.into(), |rest| user_home.join(rest));
        if path.is_absolute() {
            self.named_paths.push(path.clone());
            self.ca_files.extend(CA_FILE_SETTINGS.contains(&setting).then(|| path.clone()));
            return path.canonicalize().unwrap_or(path).to_string_lossy().into_owned();
        }
        path.to_string_lossy().into_owned()
    }
}
