//! A profile as it is written, and the checks that it passes when it is loaded.

use std::{collections::BTreeMap, path::Path};

use agentd_types::{Mode, ResumeState};
use serde::Deserialize;

use super::{
    home::{HomeFiles, HomePath, read_file},
    install::Install,
    record::Pattern,
    rule::{Rule, Stream},
    template::{JsonTemplate, Slot, Template},
};

/// Which conversation an agent starts with.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// A new one.
    Fresh,
    /// The captured one.
    Resume,
    /// The captured one, in a workspace at another path.
    Moved,
}

/// How to launch and resume one kind of agent, and how to read its protocol.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    #[serde(skip)]
    name: String,
    needs_network: bool,
    pass_env: Vec<String>,
    providers: Option<Providers>,
    /// Arguments for each file that the agent's directory may hold.
    pub(super) if_present: BTreeMap<String, Vec<Template>>,
    pub(super) program: Option<String>,
    pub(super) install: Install,
    pub(super) args: Vec<Template>,
    pub(super) env: BTreeMap<String, Template>,
    pub(super) agent_env: BTreeMap<String, Template>,
    pub(super) home: HomeFiles,
    pub(super) modes: BTreeMap<Mode, Vec<Template>>,
    pub(super) options: BTreeMap<String, RunOption>,
    resume: Resumption,
    moved: Option<Resumption>,
    pub(super) handshake: Vec<Step>,
    pub(super) message: Option<JsonTemplate>,
    pub(super) interrupt: Vec<JsonTemplate>,
    pub(super) rules: BTreeMap<String, Rule>,
}

/// How a run option reaches the agent.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct RunOption {
    pub args: Vec<Template>,
    #[serde(default)]
    pub fresh_only: bool,
    /// A file of the private home that gets `contents`, or else the value.
    pub file: Option<HomePath>,
    pub contents: Option<String>,
}

/// The ways in which an agent can come by a model. It needs one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Providers {
    env: Vec<String>,
    files: Vec<HomePath>,
}

/// How to continue a conversation.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Resumption {
    pub args: Vec<Template>,
    /// The captures that the handshake must leave as they were.
    pub keeps: Vec<String>,
}

/// One line of the handshake, and the reply to wait for.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub send: JsonTemplate,
    pub reply: Option<Pattern>,
    pub only: Option<Vec<Start>>,
}

impl Profile {
    /// The name that `--profile` takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the agent says when it is busy and when it has settled.
    pub fn has_turns(&self) -> bool {
        self.message.is_some()
    }

    /// Whether the agent is of no use without the network.
    pub fn needs_network(&self) -> bool {
        self.needs_network
    }

    /// The variables that the agent gets whenever they are set.
    pub fn passed_variables(&self) -> &[String] {
        &self.pass_env
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.contains_key(name)
    }

    /// The variables of which each gives the agent a model. None if it needs no model.
    pub fn provider_variables(&self) -> Option<&[String]> {
        self.providers.as_ref().map(|providers| providers.env.as_slice())
    }

    /// Whether a file of the real home sets a provider up. An empty JSON object does not.
    pub fn has_provider_file(&self, real_home: &Path) -> bool {
        let mut files = self.providers.iter().flat_map(|providers| &providers.files);
        files.any(|file| {
            read_file(&real_home.join(file))
                .is_ok_and(|text| text.iter().any(u8::is_ascii_alphanumeric))
        })
    }

    /// Gitignore-like globs, relative to the private home, for what stays out of checkpoints.
    pub fn unsaved(&self) -> &[String] {
        &self.home.unsaved
    }

    /// A session that slept before its conversation began has nothing to resume.
    pub(super) fn actual_start(&self, start: Start, captures: &ResumeState) -> Start {
        let begun = self.resume.keeps.iter().all(|name| captures.contains_key(name));
        if begun { start } else { Start::Fresh }
    }

    pub(super) fn resumption(&self, start: Start) -> Option<&Resumption> {
        match start {
            Start::Fresh => None,
            Start::Resume => Some(&self.resume),
            Start::Moved => self.moved.as_ref().or(Some(&self.resume)),
        }
    }

    pub(super) fn from_table(name: &str, table: toml::Table) -> Result<Self, String> {
        let mut profile: Self = table.try_into().map_err(|error| error.to_string())?;
        profile.name = name.to_owned();
        profile.home.keep_secrets_unsaved();
        profile.pass_env.extend(profile.providers.iter().flat_map(|it| it.env.clone()));
        let files = profile.options.values().filter_map(|option| option.file.as_ref());
        profile.home.unsaved.extend(files.map(HomePath::glob));
        profile.check_keys()?;
        profile.check_templates()?;
        Ok(profile)
    }

    fn check_keys(&self) -> Result<(), String> {
        if self.modes.is_empty() {
            return Err("`modes` names no mode".into());
        }
        if !self.has_turns() && (!self.rules.is_empty() || !self.handshake.is_empty()) {
            return Err("`rules` and `handshake` need a `message`".into());
        }
        let mut variables = self.env.keys().chain(self.agent_env.keys()).chain(&self.pass_env);
        if let Some(name) = variables.find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("{name:?} cannot be the name of a variable"));
        }
        for (name, rule) in &self.rules {
            // Input rules see our own lines too, so one that wrote could set itself off for ever.
            if rule.on == Stream::Input && (rule.send.is_some() || rule.handshake) {
                return Err(format!("`rules.{name}` is on input, and so cannot send anything"));
            }
        }
        let kept = self.moved.iter().chain([&self.resume]).flat_map(|it| &it.keeps);
        let forgotten = self.rules.values().flat_map(|rule| &rule.forget);
        kept.chain(forgotten).try_for_each(|name| self.check_capture(name))
    }

    fn check_capture(&self, name: &str) -> Result<(), String> {
        let captured = self.rules.values().any(|rule| rule.capture.contains_key(name));
        if captured { Ok(()) } else { Err(format!("no rule captures {name:?}")) }
    }

    fn check_templates(&self) -> Result<(), String> {
        let in_argument = |slot: &Slot| matches!(slot, Slot::Workspace);
        let in_option = |slot: &Slot| matches!(slot, Slot::Workspace | Slot::Value);
        let in_request = |slot: &Slot| matches!(slot, Slot::Serial);
        let in_message = |slot: &Slot| matches!(slot, Slot::Serial | Slot::Text);
        let in_rule = |slot: &Slot| matches!(slot, Slot::Serial | Slot::Field(_));

        self.check_slots("args", slots(&self.args), in_argument)?;
        self.check_slots("if-present", slots(self.if_present.values().flatten()), in_argument)?;
        self.check_slots("env", slots(self.env.values()), in_argument)?;
        self.check_slots("agent-env", slots(self.agent_env.values()), in_argument)?;
        self.check_slots("modes", slots(self.modes.values().flatten()), in_argument)?;
        self.check_slots("resume", slots(&self.resume.args), in_argument)?;
        self.check_slots("moved", slots(self.moved.iter().flat_map(|it| &it.args)), in_argument)?;
        for (name, option) in &self.options {
            self.check_slots(&format!("options.{name}"), slots(&option.args), in_option)?;
        }
        let steps = self.handshake.iter().flat_map(|step| step.send.slots());
        self.check_slots("handshake", steps, in_request)?;
        self.check_slots("interrupt", self.interrupt.iter().flat_map(|it| it.slots()), in_request)?;
        self.check_slots("message", self.message.iter().flat_map(|it| it.slots()), in_message)?;
        for (name, rule) in &self.rules {
            self.check_slots(&format!("rules.{name}"), rule.slots(), in_rule)?;
        }
        Ok(())
    }

    fn check_slots<'a>(
        &self,
        key: &str,
        mut slots: impl Iterator<Item = &'a Slot>,
        exists: impl Fn(&Slot) -> bool,
    ) -> Result<(), String> {
        slots.try_for_each(|slot| match slot {
            Slot::Capture(name) => self.check_capture(name),
            _ if *slot == Slot::Home || exists(slot) => Ok(()),
            _ => Err(format!("`{key}` uses a placeholder that has no value there")),
        })
    }
}

fn slots<'a>(templates: impl IntoIterator<Item = &'a Template>) -> impl Iterator<Item = &'a Slot> {
    templates.into_iter().flat_map(Template::slots)
}
