//! What a profile says about the private home: what comes from the user's, and what is never saved.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::home_path::HomePath;

/// The files that count as secrets at any depth in a directory of settings.
pub const NESTED_SECRETS: [&str; 4] = [".env", ".env.local", ".git/config", ".npmrc"];

/// A profile's `home` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HomeSection {
    /// The files and directories to copy from the real home if the private home lacks them. The
    /// agent may change its copies, and checkpoints save them.
    pub settings: Vec<HomePath>,
    /// The files to copy from the real home at every start. Checkpoints never save them.
    pub secrets: Vec<HomePath>,
    /// The names of the JSON fields in `secrets` that hold an OAuth refresh token. They are emptied
    /// in the copy, because such a token works only once and the user's own agent needs it.
    pub refresh_tokens: Vec<String>,
    /// What the user is told of if it exists in the real home, because it cannot come along.
    pub not_copied: Vec<HomePath>,
    /// For each variable with which a user can move the agent's files, a directory that the variable
    /// replaces, and any files that then go into it.
    pub relocated_by: BTreeMap<String, Vec<HomePath>>,
    /// The files to write at every start, with their contents. Checkpoints never save them.
    pub files: BTreeMap<HomePath, String>,
    /// Gitignore-style globs for other files that stay out of checkpoints.
    pub unsaved: Vec<String>,
}

impl HomeSection {
    /// The directories of the home that the agent's own files are in.
    pub fn directories(&self) -> Vec<PathBuf> {
        let files = self.settings.iter().chain(&self.secrets).chain(self.files.keys());
        let parents: BTreeSet<&Path> = files.filter_map(|file| file.as_ref().parent()).collect();
        parents.into_iter().filter(|parent| *parent != Path::new("")).map(Into::into).collect()
    }
}
