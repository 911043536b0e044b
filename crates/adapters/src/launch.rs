//! Turns a request to run an agent into a program, its arguments and its variables.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use agentd_types::{Mode, Options, ResumeState};

use super::{
    Error, Profile, Start,
    template::{Scope, Slot, Template},
};

/// The longest value of an option. Linux refuses an argument of 128 KiB.
const MAX_VALUE_BYTES: usize = 127 * 1024;

/// One start of an agent.
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    pub mode: Mode,
    pub start: Start,
    /// What followed `--`, for a profile that has no program of its own.
    pub command: &'a [OsString],
    pub options: &'a Options,
    pub captures: &'a ResumeState,
    /// The private home, as an absolute path.
    pub home: &'a Path,
    pub workspace: &'a Path,
}

/// What to execute.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The variables that the profile sets, on top of the session's.
    pub env: Vec<(OsString, OsString)>,
    /// Those for the agent and not for the commands beside it. They yield to the session's.
    pub agent_env: Vec<(OsString, OsString)>,
}

impl Profile {
    /// Refuses a run that this profile cannot carry out, before anything is started.
    pub fn check(&self, mode: Mode, options: &Options, command: &[OsString]) -> Result<(), Error> {
        let profile = self.name().to_owned();
        if !self.modes.contains_key(&mode) {
            return Err(Error::UnsupportedMode { profile, mode });
        }
        for (name, value) in options {
            let option = name.clone();
            let Some(known) = self.options.get(name) else {
                return Err(Error::UnsupportedOption { profile, option });
            };
            if known.file.is_none() && value.len() > MAX_VALUE_BYTES {
                return Err(Error::ValueTooLong { option, limit: MAX_VALUE_BYTES });
            } else if value.contains('\0') {
                return Err(Error::ValueWithNul { option });
            }
        }
        self.command_line(command).map(drop)
    }

    /// The process to start for `invocation`.
    pub fn launch(&self, invocation: &Invocation) -> Result<Launch, Error> {
        let &Invocation { mode, start, command, options, captures, home, workspace } = invocation;
        self.check(mode, options, command)?;
        let start = self.actual_start(start, captures);
        let scope = Scope { workspace: Some(workspace), ..Scope::new(home, captures) };

        let (program, mut args) = self.command_line(command)?;
        let for_mode = self.modes.get(&mode).into_iter().flatten();
        let for_start = self.resumption(start).into_iter().flat_map(|it| &it.args);
        for template in self.args.iter().chain(for_mode).chain(for_start) {
            args.push(self.fill(template, &scope)?);
        }
        for (name, option) in &self.options {
            if let Some(given) = options.get(name)
                && (start == Start::Fresh || !option.fresh_only)
            {
                for template in &option.args {
                    args.push(self.fill(template, &Scope { given, ..scope })?);
                }
            }
        }
        let fill_all = |variables: &BTreeMap<String, Template>| -> Result<_, Error> {
            variables.iter().map(|(name, it)| Ok((name.into(), self.fill(it, &scope)?))).collect()
        };
        Ok(Launch {
            program,
            args,
            env: fill_all(&self.env)?,
            agent_env: fill_all(&self.agent_env)?,
        })
    }

    /// The arguments for the files that `directory` holds. It must be restored by now.
    pub fn arguments_for_files(
        &self,
        directory: &Path,
        home: &Path,
    ) -> Result<Vec<OsString>, Error> {
        let captures = ResumeState::new();
        let scope = Scope { workspace: Some(directory), ..Scope::new(home, &captures) };
        let present = self.if_present.iter().filter(|(name, _)| directory.join(name).is_file());
        present.flat_map(|(_, args)| args).map(|template| self.fill(template, &scope)).collect()
    }

    fn command_line(&self, command: &[OsString]) -> Result<(OsString, Vec<OsString>), Error> {
        match (&self.program, command.split_first()) {
            (Some(program), None) => Ok((program.into(), Vec::new())),
            (None, Some((program, args))) => Ok((program.clone(), args.to_vec())),
            (Some(_), Some(_)) => Err(Error::CommandRefused { profile: self.name().to_owned() }),
            (None, None) => Err(Error::CommandMissing { profile: self.name().to_owned() }),
        }
    }

    fn fill(&self, template: &Template, scope: &Scope) -> Result<OsString, Error> {
        for slot in template.slots() {
            if let Slot::Capture(name) = slot
                && !scope.captures.contains_key(name)
            {
                let profile = self.name().to_owned();
                return Err(Error::CaptureMissing { profile, name: name.clone() });
            }
        }
        Ok(template.argument(scope))
    }
}
