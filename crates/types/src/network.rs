//! What a session may reach, and its secrets. These types are stored, and hold no secret's value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::UnknownFields;

/// For each variable, the hosts that may be sent its value.
pub type SecretBindings = BTreeMap<String, Vec<String>>;

/// The part of a session's network settings that can change during its life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkSettings {
    /// The random text from which placeholders are made, so that each stays the same after a wake.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub seed: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: SecretBindings,
    /// The entries that the list of hosts has beside the policy's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub added_hosts: BTreeSet<String>,
    /// The policy's entries that it no longer has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub removed_hosts: BTreeSet<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl NetworkSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The hosts that a session has connected to or was refused, each as `HOST:PORT`, and the latest last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeenHosts {
    pub reached: Vec<String>,
    pub refused: Vec<String>,
}

impl SeenHosts {
    /// Every journal record repeats both lists, so each keeps only this many.
    const MAX_HOSTS: usize = 64;

    pub fn is_empty(&self) -> bool {
        self.reached.is_empty() && self.refused.is_empty()
    }

    pub fn add_reached(&mut self, host: String) {
        Self::add(&mut self.reached, host);
    }

    pub fn add_refused(&mut self, host: String) {
        Self::add(&mut self.refused, host);
    }

    fn add(list: &mut Vec<String>, host: String) {
        list.retain(|earlier| *earlier != host);
        list.push(host);
        list.drain(..list.len().saturating_sub(Self::MAX_HOSTS));
    }
}
