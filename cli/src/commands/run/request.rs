//! The arguments of `run`, and the request that they amount to.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use agentd_client::v1::{
    ApprovalRule, CreateSessionRequest, Mode, create_session_request::Definition,
};
use bytes::Bytes;
use clap::builder::NonEmptyStringValueParser;

use super::{
    definition::DefinitionFlags,
    options::AgentOptions,
    sandbox::SandboxFlags,
    unsupported::{Unsupported, check_not_a_file},
};
use crate::{
    Refusal,
    commands::{api_path, approve_flag::ApproveFlag, duration, policy::PolicyFlags},
    terminal, variables,
};

#[derive(Debug, clap::Args)]
pub struct Run {
    /// Print the final answer and exit. Beside --mode, only carries the task
    #[arg(short, long, value_name = "TASK")]
    print: Option<Option<String>>,
    /// How the agent is driven
    #[arg(long)]
    mode: Option<ModeFlag>,
    /// The same as --mode rpc
    #[arg(long)]
    rpc: bool,
    /// Run COMMAND on a terminal, which Ctrl-] leaves and `session attach` joins
    #[arg(long)]
    tty: bool,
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
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::commands::session::parse_label)]
    label: Vec<(String, String)>,
    /// Print the session's reference and leave it running
    #[arg(long)]
    pub(super) detach: bool,
    /// The kind of agent [default: the daemon's, or plain with a COMMAND]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Hibernate after being idle for this long, such as 90s or 15m
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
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
    /// What the agent should do [default: read from stdin]. @SLUG, @SLUG:vN or @SLUG:latest before
    /// it runs a managed agent
    #[arg(value_name = "TASK")]
    words: Vec<String>,
    /// A command to run in place of an agent
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    unsupported: Unsupported,
    #[command(flatten)]
    options: AgentOptions,
    #[command(flatten)]
    definition: DefinitionFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    pub(super) sandbox: SandboxFlags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ModeFlag {
    /// One task; one JSON event per line
    Json,
    /// A conversation, which can hibernate and wake
    Rpc,
}

impl Run {
    /// All of the request that does not depend on the daemon.
    pub(super) fn request(&self, stdin_is_terminal: bool) -> Result<CreateSessionRequest, Refusal> {
        self.unsupported.check()?;
        if self.tty && self.command.is_empty() {
            return Err(Refusal::invalid(
                "--tty needs a command",
                "Name the program after `--`, as in `agentd run --tty -- pi`.",
            ));
        }
        let (managed, task) = self.managed_agent_and_task()?;
        let definition = match managed {
            Some(agent) => Some(self.managed(agent)?),
            None => self.definition.definition()?,
        };
        let mode = self.mode(definition.is_some())?;
        self.check_task(mode, task.is_some(), stdin_is_terminal)?;
        let bytes = |text: &OsString| Bytes::from(text.clone().into_vec());
        Ok(CreateSessionRequest {
            mode: mode.into(),
            profile: self.profile.clone().unwrap_or_default(),
            command: self.command.iter().map(bytes).collect(),
            workspace: self.workspace()?,
            cwd: self.cwd.as_ref().map(bytes).unwrap_or_default(),
            open_input: !self.detach && (mode == Mode::Rpc || task.is_none()),
            terminal: self.tty.then(terminal::size),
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

    /// Refuses a one-task mode whose task can come neither from an argument nor from stdin.
    pub(super) fn check_task(
        &self,
        mode: Mode,
        has_task: bool,
        stdin_is_terminal: bool,
    ) -> Result<(), Refusal> {
        let needs_stdin =
            matches!(mode, Mode::Print | Mode::Json) && !has_task && self.command.is_empty();
        if needs_stdin && (stdin_is_terminal || self.detach) {
            return Err(Refusal::invalid(
                "the agent has no task",
                "Give the task as an argument, or pipe it to stdin without --detach.",
            ));
        }
        Ok(())
    }

    fn workspace(&self) -> Result<Bytes, Refusal> {
        match (&self.repository, &self.branch) {
            (Some(_), _) => Ok(Bytes::new()),
            (None, Some(_)) => Err(Refusal::invalid(
                "--branch needs --repository",
                "Add --repository, or check the branch out in the workspace.",
            )),
            (None, None) => api_path(self.dir.as_deref().unwrap_or(Path::new("."))),
        }
    }

    fn approval_rule(&self) -> ApprovalRule {
        self.approve.or(self.auto.then_some(ApproveFlag::Auto)).map(Into::into).unwrap_or_default()
    }

    fn managed(&self, agent: &str) -> Result<Definition, Refusal> {
        let option = self.options.by_name()?.into_keys().next().map(|name| format!("--{name}"));
        let others = [
            option.as_deref(),
            self.definition.given(),
            self.profile.as_ref().and(Some("--profile")),
            self.cwd.as_ref().and(Some("--cwd")),
            self.repository.as_ref().and(Some("--repository")),
            self.command.first().and(Some("a COMMAND")),
        ];
        match others.into_iter().flatten().next() {
            Some(other) => Err(Refusal::invalid(
                format!("the managed agent @{agent} cannot be run with {other}"),
                "Leave that out, or run a definition of your own with --file or --name.",
            )),
            None => Ok(Definition::ManagedAgent(agent.to_owned())),
        }
    }

    fn mode(&self, has_definition: bool) -> Result<Mode, Refusal> {
        match (self.mode, self.rpc) {
            (Some(ModeFlag::Json), true) => Err(Refusal::invalid(
                "--rpc and --mode json ask for different modes",
                "Keep one of them.",
            )),
            (Some(ModeFlag::Json), false) => Ok(Mode::Json),
            (Some(ModeFlag::Rpc), _) | (None, true) => Ok(Mode::Rpc),
            (None, false) if self.print.is_some() => Ok(Mode::Print),
            (None, false) if self.tty => Ok(Mode::Rpc),
            (None, false) if has_definition => Ok(Mode::Unspecified),
            (None, false) => {
                Err(Refusal::invalid("run needs a mode", "Pass -p, --mode json or --mode rpc."))
            }
        }
    }

    /// `-p` takes the word after it, so either of the two may be its value.
    fn managed_agent_and_task(&self) -> Result<(Option<&str>, Option<String>), Refusal> {
        let flagged = self.print.iter().flatten();
        let mut words: Vec<_> = flagged.chain(&self.words).map(String::as_str).collect();
        words.iter().copied().try_for_each(check_not_a_file)?;
        let is_agent = |word: &&str| {
            word.strip_prefix('@')
                .is_some_and(|it| !it.is_empty() && !it.contains(char::is_whitespace))
        };
        let agent = words.iter().position(is_agent).map(|index| &words.remove(index)[1..]);
        match words[..] {
            [] => Ok((agent, None)),
            [task] if self.command.is_empty() && task.trim().is_empty() => {
                Err(Refusal::invalid("the task is empty", "Say what the agent should do."))
            }
            [task] => Ok((agent, Some(task.to_owned()))),
            _ => Err(Refusal::invalid(
                "there are two tasks or more",
                "Quote the task, so that it is one argument.",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentd_client::v1::Network;
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        run: Run,
    }

    fn request(line: &str, terminal: bool) -> Result<CreateSessionRequest, String> {
        let line = Line::try_parse_from(["run"].into_iter().chain(line.split(' ')));
        line.map_err(|error| error.to_string())?
            .run
            .request(terminal)
            .map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn the_flags_decide_the_mode_the_task_and_stdin() {
        for (line, mode, task, open_input) in [
            ("-p fix", Mode::Print, Some("fix"), false),
            ("-p --model m fix", Mode::Print, Some("fix"), false),
            ("-p", Mode::Print, None, true),
            ("--mode json -p fix", Mode::Json, Some("fix"), false),
            ("--rpc fix", Mode::Rpc, Some("fix"), true),
            ("--mode rpc --detach", Mode::Rpc, None, false),
            ("@triage fix", Mode::Unspecified, Some("fix"), false),
            ("@triage:v2", Mode::Unspecified, None, true),
            ("-p @triage fix", Mode::Print, Some("fix"), false),
            ("@triage -p fix", Mode::Print, Some("fix"), false),
            ("-p @bob\tsee\ta.md", Mode::Print, Some("@bob\tsee\ta.md"), false),
            ("--prompt terse fix", Mode::Unspecified, Some("fix"), false),
            ("--tty -- vi", Mode::Rpc, None, true),
            ("-p -- cat", Mode::Print, None, true),
            ("-p --detach -- cat", Mode::Print, None, false),
        ] {
            let made = request(line, false).unwrap();
            let made = (made.mode(), made.task.as_deref(), made.open_input);
            assert_eq!(made, (mode, task, open_input), "{line}");
        }
    }

    #[test]
    fn what_makes_no_sense_is_refused() {
        for (line, terminal, cause) in [
            ("fix", false, "needs a mode"),
            ("--rpc --mode json", false, "different modes"),
            ("--tty", false, "needs a command"),
            ("-p fix it", false, "two tasks"),
            ("-p ", false, "task is empty"),
            ("-p", true, "no task"),
            ("-p x --extension e.ts", false, "--profile"),
            ("-p x --skill s", false, "--attach"),
            ("--session s", false, "session send"),
            ("--continue", false, "session send"),
            ("-p x --resume", false, "session send"),
            ("-p @notes.md fix", false, "--attach"),
            ("-p x --branch b", false, "needs --repository"),
            ("-p x --repository a/b --cwd c", false, "--cwd"),
            ("-p x --repository a/b -C c", false, "--dir"),
            ("-p x --prompt a --name b", false, "--name"),
            ("-p x --yolo --approve ask", false, "--approve"),
            ("-p x --attach missing.md", false, "cannot read missing.md"),
            ("@triage --model m", false, "with --model"),
            ("@triage --name n", false, "with --name"),
            ("@triage --profile p", false, "with --profile"),
            ("@triage --cwd c", false, "with --cwd"),
            ("@triage --repository a/b", false, "with --repository"),
            ("--mode json --detach", false, "no task"),
        ] {
            assert!(request(line, terminal).unwrap_err().contains(cause), "{line}");
        }
    }

    #[test]
    fn a_key_on_the_command_line_is_refused_and_not_repeated() {
        for line in ["--api-key hunter2", "-p x --api-key=hunter2", "--api-key -hunter2 a b"] {
            let refusal = request(line, false).unwrap_err();
            assert!(refusal.contains("--pass-env") && !refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn options_go_by_name_and_paths_are_absolute() {
        let made = request("-p x --no-tools --model m --read data --network off", false).unwrap();
        let options: Vec<_> = made.options.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect();
        assert_eq!(options, [("model", "m"), ("no-tools", "")]);
        let policy = made.policy.unwrap();
        assert_eq!(policy.read, [[&made.workspace[..], b"/data"].concat()]);
        assert_eq!(policy.network(), Network::Off);
    }

    #[test]
    fn a_command_keeps_bytes_that_are_not_utf8() {
        let line = [&b"run"[..], b"-p", b"--", b"\xff"].map(|arg| OsString::from_vec(arg.into()));
        let made = Line::try_parse_from(line).unwrap().run.request(true).unwrap();
        assert_eq!(made.command, [&b"\xff"[..]]);
    }
}
