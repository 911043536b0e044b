//! Builds the profiles and maps that the tests use.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Profile, ProfileError, Profiles};

pub fn built_in(name: &str) -> Arc<Profile> {
    Profiles::built_in().unwrap().get(name).unwrap()
}

/// Loads user profiles, each given as its name and its text.
pub fn load(files: &[(&str, &str)]) -> Result<Profiles, ProfileError> {
    let files = files.iter().map(|&(name, text)| (name.into(), text.into()));
    Profiles::with_user_files(&files.collect())
}

pub fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}
