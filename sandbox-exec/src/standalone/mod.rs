//! `sandbox-exec` on its own: one confined command, in the foreground, with no daemon.

mod arguments;
mod scratch;
mod supervise;
mod why;

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use rustix::fs::{FileType, OFlags};

use self::arguments::Arguments;
use self::scratch::Scratch;
use crate::confine::{Access, Rule, descriptors};
use crate::environment::{absolute_variable, real_home};
use crate::{Confinement, Error, Plan, Report, base_environment, find_program};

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
    let mut plan = Plan::new(arguments.policy()?, workspace);
    plan.hidden = daemon_paths();
    if let Some(path) = &arguments.why {
        return why::print(plan, path, arguments).map(|()| 0);
    }
    let Some((name, args)) = arguments.command.split_first() else {
        let (_, report) = plan.resolve()?;
        return print_report(io::stdout(), &report, arguments.json).map(|()| 0);
    };
    let program = find_program(name, Some(&plan.search_path), &plan.workspace)
        .ok_or_else(|| Error::ProgramNotFound(name.into()))?;
    let scratch = Scratch::create().map_err(Error::system("make a private directory in TMPDIR"))?;
    (plan.home, plan.tmp) = (Some(scratch.home()), Some(scratch.tmp()));
    plan.programs.push(program.clone());
    let (confinement, report) = plan.resolve()?;
    if arguments.report {
        print_report(io::stderr(), &report, arguments.json)?;
    }

    let passed = arguments.pass_env.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.args(args).current_dir(&plan.workspace).env_clear().envs(base_environment());
    command.envs(plan.furnish_for_one_command()?);
    command.env("HOME", scratch.home()).env("TMPDIR", scratch.tmp()).envs(passed);
    supervise::run(|| {
        let Err(error) = exec(command, confinement);
        refuse(&error, arguments.json)
    })
    .map_err(Error::system("run the command"))
}

fn exec(mut command: Command, confinement: Option<Confinement>) -> Result<Infallible, Error> {
    // SAFETY: nothing that was opened so far has been kept, so any other descriptor is inherited.
    unsafe { descriptors::close_inherited() }.map_err(Error::system("close descriptors"))?;
    if let Some(mut confinement) = confinement {
        let streams =
            [stream_rule(io::stdin()), stream_rule(io::stdout()), stream_rule(io::stderr())];
        confinement.rules.extend(streams.into_iter().flatten());
        confinement.apply()?;
    }
    let cause = command.exec();
    Err(Error::Exec { program: command.get_program().into(), cause })
}

/// `> /dev/stderr` opens the stream's file anew, and Landlock judges that by the file's own path.
fn stream_rule(stream: impl AsFd) -> Option<Rule> {
    let stream = stream.as_fd();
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

/// Where this user's daemon keeps its state, token and store.
fn daemon_paths() -> Vec<PathBuf> {
    let state = absolute_variable("AGENTD_STATE_DIR").or_else(|| {
        let base = absolute_variable("XDG_STATE_HOME");
        Some(base.or_else(|| Some(real_home()?.join(".local/state")))?.join("agentd"))
    });
    let paths = state.into_iter().chain(absolute_variable("AGENTD_STORE"));
    paths.filter(|path| Path::exists(path)).collect()
}

fn print_report(mut output: impl Write, report: &Report, json: bool) -> Result<(), Error> {
    let text = if json { serde_json::json!(report).to_string() } else { report.to_string() };
    writeln!(output, "{text}").map_err(Error::system("print the report"))
}

/// Prints an error on one line, and returns the status to exit with.
fn refuse(error: &Error, json: bool) -> u8 {
    let fix = error.fix();
    let line = if json {
        let guidance = serde_json::json!({ "fix": [fix], "notes": [], "escalate": false });
        let object = serde_json::json!({
            "success": false,
            "code": error.code(),
            "error": error.to_string(),
            "suggestedAction": fix,
            "_agentGuidance": guidance,
        });
        object.to_string()
    } else {
        format!("sandbox-exec: {error}; {fix}").replace(char::is_control, " ")
    };
    // With stderr gone, the status is all that can be said.
    let _ = writeln!(io::stderr(), "{line}");
    1
}

fn first_paragraph(usage: &str) -> String {
    let lines = usage.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}
