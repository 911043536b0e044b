//! The arguments of `run`, and the request that is built from them.

use std::os::unix::ffi::OsStringExt;

use agentd_client::v1::{CreateSessionRequest, Mode};

use super::{session_flags::SessionFlags, task::TaskFlags, unsupported::ResumeFlags};
use crate::{CliError, terminal};

#[derive(Debug, clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub task: TaskFlags,
    /// Print the session's reference and leave it running
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub session: SessionFlags,
    #[command(flatten)]
    resume: ResumeFlags,
}

impl Run {
    /// Builds the part of the request that does not depend on the daemon.
    pub(super) fn request(
        &self,
        stdin_is_terminal: bool,
    ) -> Result<CreateSessionRequest, CliError> {
        self.session.check_supported()?;
        self.resume.check()?;
        let (versioned_agent, task) = self.task.versioned_agent_and_task()?;
        let has_command = !self.task.command.is_empty();
        let versioned = versioned_agent
            .map(|agent| self.session.versioned_definition(agent, has_command))
            .transpose()?;
        let mode = self.task.mode(versioned.is_some() || self.session.has_definition())?;
        self.task.check(mode, task.is_some(), !stdin_is_terminal && !self.detach)?;
        let request = self.session.request()?;
        Ok(CreateSessionRequest {
            mode: mode.into(),
            command: self.task.command.iter().map(|word| word.clone().into_vec().into()).collect(),
            open_input: !self.detach && (mode == Mode::Rpc || task.is_none()),
            terminal: self.task.tty.then(terminal::window_size),
            task,
            definition: versioned.or(request.definition),
            ..request
        })
    }
}
