//! The `sandbox-exec` command. It runs one confined program in the foreground, with no daemon.

mod arguments;
mod foreground;
mod output;
mod private_directories;
mod streams;
mod why;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;

use self::arguments::Arguments;
use self::output::{print_error, print_message, print_result};
use self::private_directories::PrivateDirectories;
use crate::confine::context::ConfinedContext;
use crate::confine::tmp_link;
use crate::host::{path_variable, user_home};
use crate::{
    ConfinementReport, Error, GitPrograms, SandboxPlan, find_program, inherited_environment,
};

/// The variables that can put a daemon's private files outside its state directory.
const DAEMON_PATH_VARIABLES: [&str; 6] = [
    "AGENTD_STORE",
    "AGENTD_TOKEN_FILE",
    "AGENTD_READ_TOKEN_FILE",
    "AGENTD_KEY_FILE",
    "AGENTD_TLS_KEY",
    "AGENTD_ENV_DIR",
];

/// `args` does not include the program's own name.
pub(crate) fn main(args: Vec<OsString>) -> ExitCode {
    // This flag is found by hand, because it also applies to an error from parsing the arguments.
    let json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    let status = match Arguments::try_parse_from(["sandbox-exec".into()].into_iter().chain(args)) {
        Ok(arguments) => run(&arguments),
        Err(help) if !help.use_stderr() => {
            help.print().map(|()| 0).map_err(Error::system("print the help"))
        }
        Err(usage) => Err(Error::Usage(first_paragraph(&usage.to_string()))),
    };
    status.unwrap_or_else(|error| print_error(&error, json)).into()
}

/// Returns the status to exit with.
fn run(arguments: &Arguments) -> Result<u8, Error> {
    // Joining "." makes this fail if the path is not a directory.
    let workspace = arguments.dir.join(".").canonicalize().map_err(|cause| Error::Path {
        role: "the workspace",
        path: arguments.dir.clone(),
        cause,
    })?;
    let mut plan = SandboxPlan::new(arguments.policy()?, workspace);
    plan.hidden = daemon_paths();
    plan.variable_names.clone_from(&arguments.pass_env);
    let find = |name: &OsString| {
        find_program(name, Some(&plan.search_path), &plan.workspace)
            .ok_or_else(|| Error::ProgramNotFound(name.into()))
    };
    let program = arguments.command.first().map(find).transpose()?;
    plan.programs.extend(program.clone());
    if let Some(path) = &arguments.why {
        return why::run(&plan, path, arguments.json);
    }

    let private = PrivateDirectories::create()
        .map_err(Error::system("make a private directory in TMPDIR"))?;
    plan.home = Some(private.home());
    plan.tmp = Some(private.tmp());
    let mut confinement = plan.resolve()?;
    confinement.rules.extend(streams::rules());
    let _tmp_link = tmp_link::create(&mut confinement);
    let mut variables = inherited_environment();
    let home = plan.prepare_home()?;
    variables.extend(plan.share_caches_with_temporary_home()?);
    if program.is_some() {
        home.warnings.iter().for_each(|warning| print_message(warning));
    }
    if let Some(user) = &confinement.run_as {
        private.chown(user).map_err(Error::system("give the private home to the user"))?;
        streams::chown_pipes(user);
    }
    variables.push(("HOME".into(), private.home().into()));
    variables.push(("TMPDIR".into(), private.tmp().into()));
    for name in &arguments.pass_env {
        if let Some(value) = std::env::var_os(name) {
            variables.push((name.clone(), value));
        }
    }

    // The report is printed from inside a sandbox even if there is no command, because only starting
    // one shows which tier this machine allows.
    let mut exec = |context: &ConfinedContext| {
        let report = || ConfinementReport::new(context.confinement());
        let Some(program) = &program else {
            return print_result(io::stdout(), &report(), arguments.json);
        };
        if arguments.report {
            print_result(io::stderr(), &report(), arguments.json)?;
        }
        context.adjust_environment(&mut variables);
        let mut command = Command::new(program);
        command.args(&arguments.command[1..]).current_dir(&plan.workspace);
        let cause = command.env_clear().envs(variables.drain(..)).exec();
        Err(Error::Exec { program: program.clone(), cause })
    };
    let git_before = GitPrograms::read(&plan.workspace);
    let status = foreground::run(confinement, |context| match exec(context) {
        Ok(()) => 0,
        Err(error) => print_error(&error, arguments.json),
    });
    if let Some(changes) = GitPrograms::read(&plan.workspace).describe_changes_since(&git_before) {
        print_message(&changes);
    }
    status
}

/// The paths where this user's daemon keeps its state, store and secrets, as far as the environment
/// shows them.
fn daemon_paths() -> Vec<PathBuf> {
    let from_variables = DAEMON_PATH_VARIABLES.into_iter().filter_map(path_variable);
    daemon_state_dir().into_iter().chain(from_variables).filter(|path| path.exists()).collect()
}

fn daemon_state_dir() -> Option<PathBuf> {
    if let Some(directory) = path_variable("AGENTD_STATE_DIR") {
        return Some(directory);
    }
    match path_variable("XDG_STATE_HOME") {
        Some(state_home) => Some(state_home.join("agentd")),
        None => Some(user_home()?.join(".local/state/agentd")),
    }
}

/// Turns the first paragraph of one of clap's errors into a single line.
fn first_paragraph(usage: &str) -> String {
    let lines = usage.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}
