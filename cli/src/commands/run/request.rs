//! The arguments of `run`, and the request that is built from them.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use agentd_client::v1::{
    ApprovalRule, CreateSessionRequest, Mode, create_session_request::Definition,
};
use agentd_gateway::variables;
use bytes::Bytes;
use clap::builder::NonEmptyStringValueParser;

use super::{
    definition::DefinitionFlags, options::AgentOptions, sandbox::SandboxFlags, task::TaskFlags,
    unsupported::UnsupportedFlags,
};
use crate::{
    CliError,
    commands::{
        paths::host_path,
        policy::PolicyFlags,
        values::{self, ApproveFlag},
    },
    terminal,
};

#[derive(Debug, clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub task: TaskFlags,
    /// The workspace [default: the current directory]
    #[arg(short = 'C', long)]
    dir: Option<PathBuf>,
    /// Where the agent starts, in the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<OsString>,
    /// Clone OWNER/NAME or a git URL into a new workspace
    #[arg(long, conflicts_with_all = ["dir", "cwd"], value_parser = NonEmptyStringValueParser::new())]
    repository: Option<String>,
    /// The branch of --repository to check out
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    branch: Option<String>,
    /// Store nothing, so that the session never sleeps
    #[arg(long)]
    no_session: bool,
    /// Whether tool calls need an approval [default: auto]
    #[arg(long, value_name = "RULE")]
    approve: Option<ApproveFlag>,
    /// The same as --approve auto
    #[arg(long, visible_alias = "yolo", conflicts_with = "approve")]
    auto: bool,
    /// Who the session is for
    #[arg(long, value_name = "LABEL")]
    user: Option<String>,
    /// Give the session this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::label)]
    label: Vec<(String, String)>,
    /// Print the session's reference and leave it running
    #[arg(long)]
    pub detach: bool,
    /// The kind of agent [default: the daemon's, or plain with a COMMAND]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Hibernate after being idle for this long, such as 90s or 15m
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    idle_timeout: Option<prost_types::Duration>,
    /// Leave matching workspace paths out of checkpoints
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Give the agent this variable
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
    /// Give the agent the variables of this Environment of the daemon's
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    env: Option<String>,
    #[command(flatten)]
    unsupported: UnsupportedFlags,
    #[command(flatten)]
    options: AgentOptions,
    #[command(flatten)]
    definition: DefinitionFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    pub sandbox: SandboxFlags,
}

impl Run {
    /// Builds the part of the request that does not depend on the daemon.
    pub(super) fn request(
        &self,
        stdin_is_terminal: bool,
    ) -> Result<CreateSessionRequest, CliError> {
        self.unsupported.check()?;
        let (versioned_agent, task) = self.task.versioned_agent_and_task()?;
        let definition = match versioned_agent {
            Some(agent) => Some(self.versioned_definition(agent)?),
            None => self.definition.definition()?,
        };
        let mode = self.task.mode(definition.is_some())?;
        self.task.check(mode, task.is_some(), !stdin_is_terminal && !self.detach)?;
        let bytes = |text: &OsString| Bytes::from(text.clone().into_vec());
        Ok(CreateSessionRequest {
            mode: mode.into(),
            profile: self.profile.clone().unwrap_or_default(),
            command: self.task.command.iter().map(bytes).collect(),
            workspace: self.workspace()?,
            cwd: self.cwd.as_ref().map(bytes).unwrap_or_default(),
            open_input: !self.detach && (mode == Mode::Rpc || task.is_none()),
            terminal: self.task.tty.then(terminal::window_size),
            task,
            options: self.options.by_name()?,
            policy: Some(self.policy.policy()?),
            variables: variables::passed(&self.pass_env)?,
            idle_timeout: self.idle_timeout,
            exclude: self.exclude.clone(),
            no_session: self.no_session,
            environment: self.env.clone().unwrap_or_default(),
            repository: self.repository.clone().unwrap_or_default(),
            branch: self.branch.clone().unwrap_or_default(),
            definition,
            approve: self.approval_rule().into(),
            user: self.user.clone().unwrap_or_default(),
            labels: self.label.iter().cloned().collect(),
            ..Default::default()
        })
    }

    fn workspace(&self) -> Result<Bytes, CliError> {
        match (&self.repository, &self.branch) {
            (Some(_), _) => Ok(Bytes::new()),
            (None, Some(_)) => Err(CliError::invalid(
                "--branch needs --repository",
                "Add --repository, or check the branch out in the workspace.",
            )),
            (None, None) => host_path(self.dir.as_deref().unwrap_or(Path::new("."))),
        }
    }

    fn approval_rule(&self) -> ApprovalRule {
        match self.approve {
            Some(flag) => flag.into(),
            None if self.auto => ApprovalRule::Auto,
            None => ApprovalRule::Unspecified,
        }
    }

    /// Selects a versioned agent, and refuses the arguments that its definition decides.
    fn versioned_definition(&self, agent: &str) -> Result<Definition, CliError> {
        let option = self.options.by_name()?.into_keys().next().map(|name| format!("--{name}"));
        let conflicts = [
            option.as_deref(),
            self.definition.given(),
            self.profile.as_ref().and(Some("--profile")),
            self.cwd.as_ref().and(Some("--cwd")),
            self.repository.as_ref().and(Some("--repository")),
            self.task.command.first().and(Some("a COMMAND")),
        ];
        match conflicts.into_iter().flatten().next() {
            Some(conflict) => Err(CliError::invalid(
                format!("the managed agent @{agent} cannot be run with {conflict}"),
                "Leave that out, or run a definition of your own with --file or --name.",
            )),
            None => Ok(Definition::ManagedAgent(agent.to_owned())),
        }
    }
}
