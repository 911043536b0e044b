//! The arguments of `run`, and the request that they amount to.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    time::Duration,
};

use agentd_client::v1::{CreateSessionRequest, Mode};
use bytes::Bytes;

use super::options::AgentOptions;
use crate::{
    Refusal,
    commands::{api_path, policy::PolicyFlags},
    variables,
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
    /// The workspace [default: the current directory]
    #[arg(short = 'C', long)]
    dir: Option<PathBuf>,
    /// Where the agent starts, in the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<OsString>,
    /// Print the session's reference and leave it running
    #[arg(long)]
    pub(super) detach: bool,
    /// The kind of agent [default: the daemon's, or plain with a COMMAND]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Hibernate after being idle for this long, such as 90s or 15m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_timeout: Option<prost_types::Duration>,
    /// Leave matching workspace paths out of checkpoints
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Give the agent this variable
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
    /// What the agent should do [default: read from stdin]
    task: Option<String>,
    /// A command to run in place of an agent
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: AgentOptions,
    #[command(flatten)]
    policy: PolicyFlags,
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
        let (mode, task) = (self.mode()?, self.task()?);
        let needs_stdin = mode != Mode::Rpc && task.is_none() && self.command.is_empty();
        if needs_stdin && (stdin_is_terminal || self.detach) {
            return Err(Refusal::invalid(
                "the agent has no task",
                "Give the task as an argument, or pipe it to stdin without --detach.",
            ));
        }
        let bytes = |text: &OsString| Bytes::from(text.clone().into_vec());
        Ok(CreateSessionRequest {
            mode: mode.into(),
            profile: self.profile.clone().unwrap_or_default(),
            command: self.command.iter().map(bytes).collect(),
            workspace: api_path(self.dir.as_deref().unwrap_or(Path::new(".")))?,
            cwd: self.cwd.as_ref().map(bytes).unwrap_or_default(),
            open_input: !self.detach && (mode == Mode::Rpc || task.is_none()),
            task,
            options: self.options.by_name(),
            policy: Some(self.policy.policy()?),
            variables: variables::passed(&self.pass_env)?,
            idle_timeout: self.idle_timeout,
            exclude: self.exclude.clone(),
            ..Default::default()
        })
    }

    fn mode(&self) -> Result<Mode, Refusal> {
        match (self.mode, self.rpc) {
            (Some(ModeFlag::Json), true) => Err(Refusal::invalid(
                "--rpc and --mode json ask for different modes",
                "Keep one of them.",
            )),
            (Some(ModeFlag::Json), false) => Ok(Mode::Json),
            (Some(ModeFlag::Rpc), _) | (None, true) => Ok(Mode::Rpc),
            (None, false) if self.print.is_some() => Ok(Mode::Print),
            (None, false) => {
                Err(Refusal::invalid("run needs a mode", "Pass -p, --mode json or --mode rpc."))
            }
        }
    }

    fn task(&self) -> Result<Option<String>, Refusal> {
        match (self.print.as_ref().and_then(Option::as_ref), self.task.as_ref()) {
            (Some(_), Some(_)) => Err(Refusal::invalid(
                "there are two tasks, one after -p and one on its own",
                "Quote the task, so that it is one argument.",
            )),
            (Some(task), None) | (None, Some(task))
                if self.command.is_empty() && task.trim().is_empty() =>
            {
                Err(Refusal::invalid("the task is empty", "Say what the agent should do."))
            }
            (flagged, alone) => Ok(flagged.or(alone).cloned()),
        }
    }
}

fn parse_duration(text: &str) -> Result<prost_types::Duration, String> {
    let duration: Duration = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    duration.try_into().map_err(|_| "it is too long".to_owned())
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
        let line = Line::try_parse_from(["run"].into_iter().chain(line.split(' '))).unwrap();
        line.run.request(terminal).map_err(|refusal| refusal.to_string())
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
            ("-p fix it", false, "two tasks"),
            ("-p ", false, "task is empty"),
            ("-p", true, "no task"),
            ("--mode json --detach", false, "no task"),
        ] {
            assert!(request(line, terminal).unwrap_err().contains(cause), "{line}");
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
