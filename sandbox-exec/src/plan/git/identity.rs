//! Picks the user's name and address, and nothing else, out of their git settings.

use std::path::{Path, PathBuf};

use super::{config, outer_directory};
use crate::environment::absolute_variable;
use crate::plan::defaults::Bounds;
use crate::plan::real_path;

/// The most files that are read, which also ends a loop of includes.
const MAX_FILES: usize = 32;

/// The text of a `.gitconfig` with the user's identity, if they have one.
pub(in crate::plan) fn identity(workspace: &Path, bounds: &Bounds) -> Option<String> {
    let home = bounds.home.as_deref()?;
    let files = absolute_variable("GIT_CONFIG_GLOBAL").map_or_else(
        || {
            let base = absolute_variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
            vec![base.join("git/config"), home.join(".gitconfig")]
        },
        |file| vec![file],
    );
    let mut search = Search { workspace, home, bounds, files: 0, name: None, email: None };
    files.iter().for_each(|file| search.read(file));
    let line = |key, value: Option<String>| Some(format!("\t{key} = {}\n", config::quote(&value?)));
    let lines = [line("name", search.name), line("email", search.email)];
    let lines: String = lines.into_iter().flatten().collect();
    (!lines.is_empty()).then(|| format!("[user]\n{lines}"))
}

struct Search<'a> {
    workspace: &'a Path,
    home: &'a Path,
    bounds: &'a Bounds,
    files: usize,
    name: Option<String>,
    email: Option<String>,
}

impl Search<'_> {
    fn read(&mut self, file: &Path) {
        self.files += 1;
        let real = self.bounds.editable.resolve(file).filter(|_| self.files <= MAX_FILES);
        for (key, value) in real.map(|real| config::read(&real)).unwrap_or_default() {
            match key.as_str() {
                "user.name" => self.name = Some(value),
                "user.email" => self.email = Some(value),
                key if self.includes(key, file) => self.read(&self.expand(&value, file)),
                _ => {}
            }
        }
    }

    /// Of the conditions, only a directory that holds the repository is understood.
    fn includes(&self, key: &str, file: &Path) -> bool {
        let pattern = key.strip_prefix("includeif.gitdir:").and_then(|it| it.strip_suffix(".path"));
        let Some(pattern) = pattern else { return key == "include.path" };
        let repository = outer_directory(self.workspace, self.bounds);
        let repository = repository.unwrap_or_else(|| self.workspace.join(".git"));
        repository.starts_with(real_path(&self.expand(pattern.trim_end_matches("**"), file)))
    }

    fn expand(&self, path: &str, file: &Path) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| file.with_file_name(path), |it| self.home.join(it))
    }
}
