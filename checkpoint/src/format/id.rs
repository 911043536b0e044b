//! The names of checkpoints, manifests and packs.
//!
//! Objects have random names, never their hash: a name is not used twice, so a collector that
//! was paused cannot delete something that has come back to life.

use std::str::FromStr;
use std::{fmt, io};

pub use agentd_types::CheckpointId;
use serde::{Deserialize, Serialize};

use super::envelope::Checksum;
use crate::{Error, Result};

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Local {
        action: "get random bytes from",
        path: "/dev/urandom".into(),
        cause: io::Error::other(error.to_string()),
    })?;
    Ok(bytes)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|value| value as u8);
    let bytes = pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?));
    bytes.collect::<Option<Vec<u8>>>()?.try_into().ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackId(pub [u8; 16]);

impl PackId {
    pub fn object(&self) -> String {
        format!("{}.pack", hex(&self.0))
    }
}

/// Names a manifest and fixes its contents.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ManifestId {
    pub(crate) name: [u8; 16],
    pub(crate) checksum: Checksum,
}

impl ManifestId {
    pub(crate) fn object(&self) -> String {
        format!("{}.manifest", hex(&self.name))
    }
}

impl fmt::Display for ManifestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", hex(&self.name), hex(&self.checksum))
    }
}

impl FromStr for ManifestId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_once('-')
            .and_then(|(name, sum)| Some(Self { name: unhex(name)?, checksum: unhex(sum)? }))
            .ok_or_else(|| Error::invalid(format!("{text:?} is not a manifest id")))
    }
}

/// Serde and `Debug` use the same text as people do.
macro_rules! written_as_text {
    ($id:ty) => {
        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $id {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }
    };
}

written_as_text!(ManifestId);
