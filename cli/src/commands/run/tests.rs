//! Tests of the request that `run` builds from its command line.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use agentd_client::v1::{CreateSessionRequest, Mode, Network};
use clap::Parser;

use super::Run;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    run: Run,
}

fn request(line: &str, terminal: bool) -> Result<CreateSessionRequest, String> {
    let line = CommandLine::try_parse_from(["run"].into_iter().chain(line.split(' ')));
    line.map_err(|error| error.to_string())?
        .run
        .request(terminal)
        .map_err(|error| error.to_string())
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
        let built = request(line, false).unwrap();
        let built = (built.mode(), built.task.as_deref(), built.open_input);
        assert_eq!(built, (mode, task, open_input), "{line}");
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
        assert!(request(line, terminal).is_err_and(|error| error.contains(cause)), "{line}");
    }
}

#[test]
fn a_key_on_the_command_line_is_refused_and_not_repeated() {
    for line in ["--api-key hunter2", "-p x --api-key=hunter2", "--api-key -hunter2 a b"] {
        let error = request(line, false).unwrap_err();
        assert!(error.contains("--pass-env") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn options_go_by_name_and_paths_are_absolute() {
    let built = request("-p x --no-tools --model m --read data --network off", false).unwrap();
    let options: Vec<_> = built.options.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect();
    assert_eq!(options, [("model", "m"), ("no-tools", "")]);
    let policy = built.policy.unwrap();
    assert_eq!(policy.read, [[&built.workspace[..], b"/data"].concat()]);
    assert_eq!(policy.network(), Network::Off);
}

#[test]
fn a_command_keeps_bytes_that_are_not_utf8() {
    let line = [&b"run"[..], b"-p", b"--", b"\xff"].map(|arg| OsString::from_vec(arg.into()));
    let built = CommandLine::try_parse_from(line).unwrap().run.request(true).unwrap();
    assert_eq!(built.command, [&b"\xff"[..]]);
}
