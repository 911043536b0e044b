//! Turns a request to run an agent into a program, its arguments and its variables.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use agentd_types::{Mode, Options, ResumeState};

use super::{
    file::{ProfileFile, ProgramNames, ResumeSection, RunOption},
    home_path::HomePath,
};
use crate::{
    error::ProfileError,
    start::Start,
    template::{Placeholder, Template, TemplateValues},
};

/// The longest value of an option that becomes an argument. Linux refuses an argument of 128 KiB.
const MAX_VALUE_BYTES: usize = 127 * 1024;

/// Describes one start of an agent.
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    pub mode: Mode,
    pub start: Start,
    /// What followed `--`, for a profile that has no program of its own.
    pub command: &'a [OsString],
    pub options: &'a Options,
    pub resume_state: &'a ResumeState,
    /// The absolute path of the private home.
    pub home: &'a Path,
    pub workspace: &'a Path,
}

/// The process to start for an [`Invocation`].
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct AgentCommand {
    /// The names of the program, in order of preference. There is at least one.
    pub programs: Vec<OsString>,
    pub args: Vec<OsString>,
    /// The variables that the profile sets for all of the session's processes.
    pub env: Vec<(OsString, OsString)>,
    /// The variables that only the agent gets, and the commands beside it do not. A variable that
    /// the session sets takes precedence over these.
    pub agent_env: Vec<(OsString, OsString)>,
}

/// A file in the private home through which a run option reaches the agent.
pub struct OptionFile<'a> {
    pub path: &'a HomePath,
    pub contents: &'a str,
}

/// The part of a profile that builds command lines.
#[derive(Debug)]
pub struct CommandTemplate {
    /// Errors name the profile.
    profile_name: String,
    /// Empty for a profile that runs the user's command.
    programs: Vec<OsString>,
    args: Vec<Template>,
    if_present: BTreeMap<String, Vec<Template>>,
    env: BTreeMap<String, Template>,
    agent_env: BTreeMap<String, Template>,
    modes: BTreeMap<Mode, Vec<Template>>,
    options: BTreeMap<String, RunOption>,
    resume: ResumeSection,
    moved: ResumeSection,
}

impl CommandTemplate {
    pub fn new(profile_name: &str, file: &ProfileFile) -> Self {
        Self {
            profile_name: profile_name.to_owned(),
            programs: file
                .program
                .iter()
                .flat_map(ProgramNames::as_slice)
                .map(Into::into)
                .collect(),
            args: file.args.clone(),
            if_present: file.if_present.clone(),
            env: file.env.clone(),
            agent_env: file.agent_env.clone(),
            modes: file.modes.clone(),
            options: file.options.clone(),
            resume: file.resume.clone(),
            moved: file.moved_or_resume().clone(),
        }
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.contains_key(name)
    }

    /// Returns `requested`, unless the session slept before its conversation began. Such a session
    /// has nothing to resume, and starts afresh.
    pub fn effective_start(&self, requested: Start, resume_state: &ResumeState) -> Start {
        let has_begun = self.resume.keeps.iter().all(|name| resume_state.contains_key(name));
        if has_begun { requested } else { Start::Fresh }
    }

    pub fn check(
        &self,
        mode: Mode,
        options: &Options,
        command: &[OsString],
    ) -> Result<(), ProfileError> {
        let profile = self.profile_name.clone();
        if !self.modes.contains_key(&mode) {
            return Err(ProfileError::UnsupportedMode { profile, mode });
        }
        for (name, value) in options {
            let option = name.clone();
            let Some(known) = self.options.get(name) else {
                return Err(ProfileError::UnsupportedOption { profile, option });
            };
            if known.file.is_none() && value.len() > MAX_VALUE_BYTES {
                return Err(ProfileError::ValueTooLong { option, limit: MAX_VALUE_BYTES });
            }
            if value.contains('\0') {
                return Err(ProfileError::ValueWithNul { option });
            }
        }
        self.program_and_arguments(command)?;
        Ok(())
    }

    pub fn build(&self, invocation: &Invocation) -> Result<AgentCommand, ProfileError> {
        let &Invocation { mode, start, command, options, resume_state, home, workspace } =
            invocation;
        self.check(mode, options, command)?;
        let start = self.effective_start(start, resume_state);
        let mut values = TemplateValues::new(home, resume_state);
        values.workspace = Some(workspace);

        let (programs, mut args) = self.program_and_arguments(command)?;
        let mode_args = self.modes.get(&mode).into_iter().flatten();
        let start_args: &[Template] = match start {
            Start::Fresh => &[],
            Start::Resume => &self.resume.args,
            Start::Moved => &self.moved.args,
        };
        for template in self.args.iter().chain(mode_args).chain(start_args) {
            args.push(self.render(template, &values)?);
        }
        for (name, option) in &self.options {
            if let Some(option_value) = options.get(name)
                && (start == Start::Fresh || !option.fresh_only)
            {
                for template in &option.args {
                    args.push(self.render(template, &TemplateValues { option_value, ..values })?);
                }
            }
        }
        Ok(AgentCommand {
            programs,
            args,
            env: self.render_variables(&self.env, &values)?,
            agent_env: self.render_variables(&self.agent_env, &values)?,
        })
    }

    pub fn arguments_for_files(
        &self,
        workspace: &Path,
        home: &Path,
        is_file: impl Fn(&Path) -> bool,
    ) -> Result<Vec<OsString>, ProfileError> {
        let no_captures = ResumeState::new();
        let mut values = TemplateValues::new(home, &no_captures);
        values.workspace = Some(workspace);
        let mut args = Vec::new();
        for (name, templates) in &self.if_present {
            if is_file(&workspace.join(name)) {
                for template in templates {
                    args.push(self.render(template, &values)?);
                }
            }
        }
        Ok(args)
    }

    pub fn option_files<'a>(&'a self, options: &'a Options) -> Vec<OptionFile<'a>> {
        let mut files = Vec::new();
        for (name, option) in &self.options {
            if let Some(path) = &option.file
                && let Some(value) = options.get(name)
            {
                let contents = option.contents.as_ref().unwrap_or(value);
                files.push(OptionFile { path, contents });
            }
        }
        files
    }

    /// The program comes either from the profile or from the user's `command`, never from both.
    fn program_and_arguments(
        &self,
        command: &[OsString],
    ) -> Result<(Vec<OsString>, Vec<OsString>), ProfileError> {
        let profile = self.profile_name.clone();
        match (&self.programs[..], command.split_first()) {
            ([], Some((program, args))) => Ok((vec![program.clone()], args.to_vec())),
            ([], None) => Err(ProfileError::CommandMissing { profile }),
            (programs, None) => Ok((programs.to_vec(), Vec::new())),
            (_, Some(_)) => Err(ProfileError::CommandNotAllowed { profile }),
        }
    }

    fn render_variables(
        &self,
        variables: &BTreeMap<String, Template>,
        values: &TemplateValues,
    ) -> Result<Vec<(OsString, OsString)>, ProfileError> {
        variables
            .iter()
            .map(|(name, template)| Ok((name.into(), self.render(template, values)?)))
            .collect()
    }

    /// Fails if the template uses a capture that is not set.
    fn render(
        &self,
        template: &Template,
        values: &TemplateValues,
    ) -> Result<OsString, ProfileError> {
        for placeholder in template.placeholders() {
            if let Placeholder::Capture(name) = placeholder
                && !values.captures.contains_key(name)
            {
                let profile = self.profile_name.clone();
                return Err(ProfileError::CaptureMissing { profile, name: name.clone() });
            }
        }
        Ok(template.render_argument(values))
    }
}
