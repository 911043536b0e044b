//! A profile, which describes one kind of agent.
//!
//! `file` is the format that people write, and `validate` checks it. A [`Profile`] is built from a
//! valid file. It leaves command lines to `command`, and the choice of an adapter to `Protocol`.

mod command;
mod file;
mod home_path;
mod install;
mod validate;

use std::{ffi::OsString, path::Path, sync::Arc};

use agentd_types::{Mode, Options, ResumeState};

use self::{
    command::CommandTemplate,
    file::{ProfileFile, ProvidersSection},
    install::InstallSection,
    validate::validate,
};
pub use self::{
    command::{AgentCommand, Invocation, OptionFile},
    home_path::HomePath,
    install::{NpmPackage, Version},
};
use crate::{
    adapter::Adapter, error::ProfileError, protocol::Protocol, rules::RuleSet, start::Start,
};

/// How to launch and resume one kind of agent, and which protocol it speaks.
#[derive(Debug)]
pub struct Profile {
    name: String,
    needs_network: bool,
    passed_variables: Vec<String>,
    providers: Option<ProvidersSection>,
    install: InstallSection,
    settings_files: Vec<HomePath>,
    secret_files: Vec<HomePath>,
    unsaved_globs: Vec<String>,
    command: CommandTemplate,
    protocol: Protocol,
}

impl Profile {
    /// Builds a profile from a table whose `extends` has been resolved. The error is the reason
    /// why the table is invalid.
    pub(crate) fn from_table(name: &str, table: toml::Table) -> Result<Self, String> {
        let file: ProfileFile = table.try_into().map_err(|error| error.to_string())?;
        validate(&file)?;
        let command = CommandTemplate::new(name, &file);

        let kept_on_move = file.moved_or_resume().keeps.clone();
        let protocol = match file.message {
            None => Protocol::Plain,
            Some(message) => Protocol::Rules(Arc::new(RuleSet {
                handshake: file.handshake,
                message,
                interrupt: file.interrupt,
                rules: file.rules.into_values().collect(),
                kept_on_resume: file.resume.keeps,
                kept_on_move,
            })),
        };

        let mut passed_variables = file.pass_env;
        if let Some(providers) = &file.providers {
            passed_variables.extend_from_slice(&providers.env);
        }

        let mut unsaved_globs = file.home.unsaved;
        let option_files = file.options.values().filter_map(|option| option.file.as_ref());
        unsaved_globs.extend(file.home.secrets.iter().chain(option_files).map(HomePath::to_glob));

        Ok(Self {
            name: name.to_owned(),
            needs_network: file.needs_network,
            passed_variables,
            providers: file.providers,
            install: file.install,
            settings_files: file.home.settings,
            secret_files: file.home.secrets,
            unsaved_globs,
            command,
            protocol,
        })
    }

    /// The name that `--profile` takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the agent says when it is busy and when it has settled.
    pub fn has_turns(&self) -> bool {
        self.protocol.has_turns()
    }

    /// Whether the agent cannot work without the network.
    pub fn needs_network(&self) -> bool {
        self.needs_network
    }

    /// Whether the profile accepts the run option `--NAME`.
    pub fn has_option(&self, name: &str) -> bool {
        self.command.has_option(name)
    }

    /// The variables that are passed on to the agent whenever they are set.
    pub fn passed_variables(&self) -> &[String] {
        &self.passed_variables
    }

    /// The variables that can each configure a model provider. None if the agent needs no model.
    pub fn provider_variables(&self) -> Option<&[String]> {
        self.providers.as_ref().map(|providers| providers.env.as_slice())
    }

    /// The files in the real home that can each configure a model provider.
    pub fn provider_files(&self) -> &[HomePath] {
        self.providers.as_ref().map_or(&[], |providers| &providers.files)
    }

    /// The files to copy from the real home if the private home lacks them. The agent may change
    /// its copies, and checkpoints save them.
    pub fn settings_files(&self) -> &[HomePath] {
        &self.settings_files
    }

    /// The files to copy from the real home at every start. Checkpoints never save them.
    pub fn secret_files(&self) -> &[HomePath] {
        &self.secret_files
    }

    /// All the files that are copied from the real home.
    pub fn home_files(&self) -> impl Iterator<Item = &str> {
        self.settings_files.iter().chain(&self.secret_files).map(HomePath::as_str)
    }

    /// The files to write in the private home at every start, to pass `options` to the agent.
    pub fn option_files<'a>(&'a self, options: &'a Options) -> Vec<OptionFile<'a>> {
        self.command.option_files(options)
    }

    /// Gitignore-style globs for the files of the private home that stay out of checkpoints.
    pub fn unsaved_globs(&self) -> &[String] {
        &self.unsaved_globs
    }

    /// What to tell a user whose program is missing, too old or unable to start.
    pub fn install_advice(&self) -> &str {
        let advice = self.install.advice.as_deref();
        advice.unwrap_or("Install it, or choose another --profile or command.")
    }

    /// Arguments that make the program exit at once, to check that it runs. They may be empty.
    pub fn probe_arguments(&self) -> &[String] {
        &self.install.probe
    }

    /// The npm package that provides the program, if the profile names one.
    pub fn npm_package(&self) -> Option<&NpmPackage> {
        self.install.npm.as_ref()
    }

    /// Refuses a mode, an option or a command that this profile cannot run.
    pub fn check(
        &self,
        mode: Mode,
        options: &Options,
        command: &[OsString],
    ) -> Result<(), ProfileError> {
        self.command.check(mode, options, command)
    }

    /// Returns the process to start for `invocation`.
    pub fn launch(&self, invocation: &Invocation) -> Result<AgentCommand, ProfileError> {
        self.command.build(invocation)
    }

    /// Returns the extra arguments that depend on which files the workspace has. This is separate
    /// from [`launch`](Self::launch) because a wake must restore the workspace first.
    pub fn arguments_for_files(
        &self,
        workspace: &Path,
        home: &Path,
        is_file: impl Fn(&Path) -> bool,
    ) -> Result<Vec<OsString>, ProfileError> {
        self.command.arguments_for_files(workspace, home, is_file)
    }

    /// Returns the adapter for a process that was launched with the same arguments.
    pub fn adapter(
        self: &Arc<Self>,
        mode: Mode,
        start: Start,
        mut resume_state: ResumeState,
        home: &Path,
    ) -> Box<dyn Adapter> {
        let start = self.command.effective_start(start, &resume_state);
        if start == Start::Fresh {
            resume_state.clear();
        }
        self.protocol.adapter(mode, start, resume_state, home)
    }
}
