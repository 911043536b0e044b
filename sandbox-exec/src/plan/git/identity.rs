//! Copies the user's name and email address, and nothing else, out of their git settings.

use std::path::{Path, PathBuf};

use super::config::{self, Setting};
use super::directory::external_directory;
use crate::host::path_variable;
use crate::plan::lookup::real_path;
use crate::plan::path_checker::PathChecker;

/// The most files that are read. This also ends a loop of includes.
const MAX_FILES: usize = 32;

/// Returns the text of a `.gitconfig` that holds the user's identity, if they have one.
pub(in crate::plan) fn identity_config(workspace: &Path, checker: &PathChecker) -> Option<String> {
    let home = checker.user_home()?;
    let mut reader =
        IdentityReader { workspace, home, checker, files_read: 0, name: None, email: None };
    if let Some(file) = path_variable("GIT_CONFIG_GLOBAL") {
        reader.read(&file);
    } else {
        let xdg_config = path_variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        reader.read(&xdg_config.join("git/config"));
        reader.read(&home.join(".gitconfig"));
    }

    let mut lines = String::new();
    if let Some(name) = reader.name {
        lines += &format!("\tname = {}\n", config::quote(&name));
    }
    if let Some(email) = reader.email {
        lines += &format!("\temail = {}\n", config::quote(&email));
    }
    (!lines.is_empty()).then(|| format!("[user]\n{lines}"))
}

/// Reads settings files and the files that they include. As in git, a later value wins.
struct IdentityReader<'a> {
    workspace: &'a Path,
    home: &'a Path,
    checker: &'a PathChecker<'a>,
    files_read: usize,
    name: Option<String>,
    email: Option<String>,
}

impl IdentityReader<'_> {
    fn read(&mut self, file: &Path) {
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return;
        }
        let Some(real) = self.checker.resolve(file) else { return };
        for Setting { key, value } in config::read(&real) {
            match key.as_str() {
                "user.name" => self.name = Some(value),
                "user.email" => self.email = Some(value),
                key if self.is_active_include(key, file) => self.read(&self.expand(&value, file)),
                _ => {}
            }
        }
    }

    /// Whether `key` includes another file for this workspace. The only condition that is understood
    /// is `gitdir:` with a directory that contains the repository.
    fn is_active_include(&self, key: &str, file: &Path) -> bool {
        let condition = key.strip_prefix("includeif.gitdir:");
        let Some(pattern) = condition.and_then(|rest| rest.strip_suffix(".path")) else {
            return key == "include.path";
        };
        let git_dir = external_directory(self.workspace, self.checker)
            .unwrap_or_else(|| self.workspace.join(".git"));
        git_dir.starts_with(real_path(&self.expand(pattern.trim_end_matches("**"), file)))
    }

    /// Expands a path that was found in `file`. A relative path starts at that file's directory.
    fn expand(&self, path: &str, file: &Path) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(in_home) => self.home.join(in_home),
            None => file.with_file_name(path),
        }
    }
}
