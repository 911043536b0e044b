//! The format of a profile's file. `docs/reference/profiles.md` describes each key.

use std::{collections::BTreeMap, slice};

use agentd_types::Mode;
use serde::Deserialize;

use super::{home_path::HomePath, install::InstallSection};
use crate::{
    rules::{HandshakeStep, Rule},
    template::{JsonTemplate, Template},
};

/// A profile as it is written, after `extends` has been resolved.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProfileFile {
    pub needs_network: bool,
    pub pass_env: Vec<String>,
    pub providers: Option<ProvidersSection>,
    /// For each file name, the arguments to add if the workspace has that file.
    pub if_present: BTreeMap<String, Vec<Template>>,
    pub program: Option<ProgramNames>,
    pub install: InstallSection,
    pub args: Vec<Template>,
    pub env: BTreeMap<String, Template>,
    pub agent_env: BTreeMap<String, Template>,
    pub home: HomeSection,
    pub modes: BTreeMap<Mode, Vec<Template>>,
    pub options: BTreeMap<String, RunOption>,
    pub resume: ResumeSection,
    /// Takes the place of `resume` when the workspace is at another path.
    pub moved: Option<ResumeSection>,
    pub handshake: Vec<HandshakeStep>,
    pub message: Option<JsonTemplate>,
    pub interrupt: Vec<JsonTemplate>,
    pub rules: BTreeMap<String, Rule>,
}

impl ProfileFile {
    /// How the agent continues a conversation in a workspace at another path.
    pub fn moved_or_resume(&self) -> &ResumeSection {
        self.moved.as_ref().unwrap_or(&self.resume)
    }
}

/// The name of a program, or its names in order of preference.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a program's name, or a list of names")]
pub enum ProgramNames {
    One(String),
    Several(Vec<String>),
}

impl ProgramNames {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// The variables and files that can configure a model provider. The agent needs any one of them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProvidersSection {
    pub env: Vec<String>,
    pub files: Vec<HomePath>,
}

/// The files of the private home that need special handling.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HomeSection {
    pub settings: Vec<HomePath>,
    pub secrets: Vec<HomePath>,
    pub unsaved: Vec<String>,
}

/// How a run option, such as `--model`, reaches the agent.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RunOption {
    pub args: Vec<Template>,
    /// Leaves `args` out when the agent continues a conversation.
    #[serde(default)]
    pub fresh_only: bool,
    /// A file in the private home. It receives `contents`, or else the option's value.
    pub file: Option<HomePath>,
    pub contents: Option<String>,
}

/// How the agent continues a conversation.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeSection {
    pub args: Vec<Template>,
    /// The captures that identify the conversation. The handshake must leave them unchanged.
    pub keeps: Vec<String>,
}
