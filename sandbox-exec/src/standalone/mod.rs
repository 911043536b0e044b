//! `sandbox-exec` on its own: one confined command, in the foreground, with no daemon.

mod arguments;
mod output;
mod scratch;
mod supervise;
mod why;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use rustix::fs::{FileType, OFlags};

use self::arguments::Arguments;
use self::output::{print, refuse};
use self::scratch::Scratch;
use crate::confine::launch::Inside;
use crate::confine::{Access, Rule};
use crate::environment::{absolute_variable, real_home};
use crate::{ConfinementReport, Error, SandboxPlan, base_environment, find_program};

const PIPE_FILE_SYSTEM: rustix::fs::FsWord = 0x5049_5045;
/// The variables that can name a daemon's private paths outside its state directory.
const DAEMON_VARIABLES: [&str; 6] = [
    "AGENTD_STORE",
    "AGENTD_TOKEN_FILE",
    "AGENTD_READ_TOKEN_FILE",
    "AGENTD_KEY_FILE",
    "AGENTD_TLS_KEY",
    "AGENTD_ENV_DIR",
];

pub(crate) fn main(args: Vec<OsString>) -> ExitCode {
    let json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    let status = match Arguments::try_parse_from(["sandbox-exec".into()].into_iter().chain(args)) {
        Ok(arguments) => run(&arguments),
        Err(help) if !help.use_stderr() => {
            help.print().map(|()| 0).map_err(Error::system("print the help"))
        }
        Err(usage) => Err(Error::Usage(first_paragraph(&usage.to_string()))),
    };
    status.unwrap_or_else(|error| refuse(&error, json)).into()
}

fn run(arguments: &Arguments) -> Result<u8, Error> {
    let workspace = (arguments.dir.join(".").canonicalize()).map_err(|cause| Error::Path {
        role: "the workspace",
        path: arguments.dir.clone(),
        cause,
    })?;
    let mut plan = SandboxPlan::new(arguments.policy()?, workspace);
    plan.hidden = daemon_paths();
    let find = |name: &OsString| {
        find_program(name, Some(&plan.search_path), &plan.workspace)
            .ok_or_else(|| Error::ProgramNotFound(name.into()))
    };
    let program = arguments.command.first().map(find).transpose()?;
    plan.programs.extend(program.clone());
    if let Some(path) = &arguments.why {
        return why::explain(&plan, path, arguments.json);
    }
    let scratch = Scratch::create().map_err(Error::system("make a private directory in TMPDIR"))?;
    (plan.home, plan.tmp) = (Some(scratch.home()), Some(scratch.tmp()));
    let mut confinement = plan.resolve()?;
    let mut variables = base_environment();
    variables.extend(plan.furnish_for_one_command()?);
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    confinement.rules.extend(streams.into_iter().filter_map(stream_rule));
    if let Some(owner) = confinement.owner() {
        scratch.hand_over(owner).map_err(Error::system("give the private home to the user"))?;
        streams.into_iter().for_each(|stream| hand_over_pipe(stream, owner));
    }

    variables
        .extend([("HOME".into(), scratch.home().into()), ("TMPDIR".into(), scratch.tmp().into())]);
    let passed = |name: &OsString| Some((name.clone(), std::env::var_os(name)?));
    variables.extend(arguments.pass_env.iter().filter_map(passed));

    // Even a report alone comes from inside a sandbox, since only an attempt shows what holds.
    let mut exec = |inside: &Inside| {
        let report = || ConfinementReport::of(inside.confinement);
        let Some(program) = &program else {
            return print(io::stdout(), &report(), arguments.json);
        };
        if arguments.report {
            print(io::stderr(), &report(), arguments.json)?;
        }
        inside.adapt(&mut variables);
        let mut command = Command::new(program);
        command.args(&arguments.command[1..]).current_dir(&plan.workspace);
        let cause = command.env_clear().envs(variables.drain(..)).exec();
        Err(Error::Exec { program: program.clone(), cause })
    };
    supervise::run(confinement, |inside| {
        exec(inside).map_or_else(|error| refuse(&error, arguments.json), |()| 0)
    })
}

/// Only its owner can open a nameless pipe anew, as `> /dev/stderr` does. If this fails, the
/// stream itself still works.
fn hand_over_pipe(stream: BorrowedFd, (uid, gid): (u32, u32)) {
    if rustix::fs::fstatfs(stream).is_ok_and(|system| system.f_type == PIPE_FILE_SYSTEM) {
        let _ = std::os::unix::fs::fchown(stream, Some(uid), Some(gid));
    }
}

/// `> /dev/stderr` opens the stream's file anew, and Landlock judges that by the file's own path.
fn stream_rule(stream: BorrowedFd) -> Option<Rule> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(stream).ok()?.st_mode);
    let is_read_only = rustix::fs::fcntl_getfl(stream).ok()? & OFlags::ACCMODE == OFlags::RDONLY;
    let access = match kind {
        FileType::RegularFile if is_read_only => Access::Read,
        FileType::RegularFile => Access::Output,
        _ if stream.is_terminal() => Access::Device,
        _ => return None,
    };
    Some(Rule::optional(format!("/proc/self/fd/{}", stream.as_raw_fd()).into(), access))
}

/// Where this user's daemon keeps its state, store and secrets, as far as the environment tells.
fn daemon_paths() -> Vec<PathBuf> {
    let state = absolute_variable("AGENTD_STATE_DIR").or_else(|| {
        let base = absolute_variable("XDG_STATE_HOME");
        Some(base.or_else(|| Some(real_home()?.join(".local/state")))?.join("agentd"))
    });
    let paths = state.into_iter().chain(DAEMON_VARIABLES.into_iter().filter_map(absolute_variable));
    paths.filter(|path| Path::exists(path)).collect()
}

fn first_paragraph(usage: &str) -> String {
    let lines = usage.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}
