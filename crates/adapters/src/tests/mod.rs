//! Tests of the module through its public items. The transcripts are the output of pi 1.10.0 with
//! a scripted model, with only the paths changed.

mod home;
mod profiles;
mod protocol;

use std::fs;
use std::sync::Arc;

use super::{Error, Profile, Profiles};

fn built_in(name: &str) -> Arc<Profile> {
    Profiles::load(None).unwrap().get(name).unwrap()
}

fn load(files: &[(&str, &str)]) -> Result<Profiles, Error> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    Profiles::load(Some(dir.path()))
}

fn map(pairs: &[(&str, &str)]) -> std::collections::BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}
