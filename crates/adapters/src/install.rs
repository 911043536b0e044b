//! What a profile knows about its program's installation: how to get it, and which release is too old.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::home::read_file;
use super::{Error, Profile};

/// How far above a program its package's manifest is looked for.
const MAX_PACKAGE_DEPTH: usize = 4;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Install {
    advice: Option<String>,
    probe: Vec<String>,
    npm: Option<Package>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Package {
    package: String,
    at_least: Version,
}

/// `MAJOR.MINOR.PATCH`, without what marks a pre-release or a build.
#[derive(Debug, Deserialize, PartialEq, PartialOrd)]
#[serde(try_from = "String")]
struct Version([u64; 3]);

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let release = text.split(['-', '+']).next().unwrap_or_default();
        let numbers: Option<Vec<u64>> = release.split('.').map(|it| it.parse().ok()).collect();
        let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
        numbers.map(Self).ok_or_else(|| format!("{text:?} is not a version such as \"1.2.0\""))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// A `package.json`.
#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: Version,
}

impl Profile {
    /// What to tell a user whose program is missing, too old or unable to start.
    pub fn install_advice(&self) -> &str {
        let advice = self.install.advice.as_deref();
        advice.unwrap_or("Install it, or choose another --profile or command.")
    }

    /// Arguments with which the program only shows that it runs. Empty if there are none.
    pub fn probe_arguments(&self) -> &[String] {
        &self.install.probe
    }

    /// Refuses a release that is known to be too old. On an old Node, npm installs one without a
    /// word, and its turns would never be seen to end. Asking the program would slow every start.
    pub fn check_release(&self, program: &Path) -> Result<(), Error> {
        let (Some(wanted), Ok(file)) = (&self.install.npm, fs::canonicalize(program)) else {
            return Ok(());
        };
        let manifests = file.ancestors().skip(1).take(MAX_PACKAGE_DEPTH).filter_map(|directory| {
            serde_json::from_slice(&read_file(&directory.join("package.json")).ok()?).ok()
        });
        let mut own = manifests.filter(|manifest: &Manifest| manifest.name == wanted.package);
        match own.next() {
            Some(Manifest { version, .. }) if version < wanted.at_least => Err(Error::TooOld {
                program: program.to_owned(),
                found: version.to_string(),
                needed: wanted.at_least.to_string(),
                advice: self.install_advice().to_owned(),
            }),
            _ => Ok(()),
        }
    }
}
