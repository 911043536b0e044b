//! What goes into a command and comes out of it, on a good connection and a bad one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use agentd_tests::{Relay, Signal};

use super::Sandbox;
use crate::UNTIL_GO;

fn every_byte(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn streams_and_the_exit_status_pass_through_unchanged() {
    let sandbox = Sandbox::new("");
    let input = every_byte(3 << 20);
    let output = sandbox.exec("").sh(r"cat; printf '\377\0aside' >&2; exit 7").output_from(&input);
    assert_eq!(output.exits(7).has_stdout(&input).stderr, b"\xff\0aside");

    sandbox.exec("-- cat").output().prints("");
    sandbox.exec("").sh("kill -TERM $$").output().exits(143);
    assert_eq!(sandbox.list().last().unwrap()["signal"], 15);
    sandbox.session.command("attach --no-follow").output().prints("");
}

#[test]
fn output_comes_while_the_command_runs_and_unread_input_is_no_failure() {
    let sandbox = Sandbox::new("");
    let mut exec = sandbox.exec("").sh("read a; echo got $a; read b; echo got $b").spawn();
    exec.write(b"one\n");
    exec.until_stdout("got one\n");
    exec.write(b"two\n");
    exec.finish().prints("got one\ngot two\n");

    let endless = sandbox.world.program("sh").arg("-c").arg(r#"yes | "$0" "$@""#);
    let output = sandbox.exec("-- head -n 1").under(&endless).output();
    assert_eq!(output.prints("y\n").stderr, b"");
}

#[test]
fn arguments_are_never_joined_into_a_shell_line() {
    let sandbox = Sandbox::new("");
    let words = [&b"a b"[..], b"", b"$(touch made)", b"; touch made", b"*", b"'", b"\xff\n"];
    let printf = sandbox.exec("-- printf [%s]");
    let printf = words.iter().fold(printf, |printf, word| printf.arg(OsStr::from_bytes(word)));
    printf.output().prints(words.map(|word| [b"[", word, b"]"].concat()).concat());
    sandbox.exec("--").arg("touch made").output().is_refused(1).mentions("touch made");
    assert!(!sandbox.world.workspace.join("made").exists());

    sandbox.exec("--shell").arg("echo $(touch made)").output().succeeds();
    assert!(sandbox.world.workspace.join("made").exists());
}

#[test]
fn a_dropped_connection_loses_and_repeats_no_byte_and_runs_the_command_once() {
    let sandbox = Sandbox::new("");
    let relay =
        Relay::cutting_after(&[20_000, 70_001, 300_000, 900_000], &sandbox.daemon.tcp_address);
    let input = every_byte(3 << 20);
    let exec = sandbox.exec("").env("AGENTD_ADDR", &relay.address);
    exec.sh("echo ran >> runs; cat; exit 5").output_from(&input).exits(5).has_stdout(&input);
    assert!(relay.made_every_cut());
    assert_eq!(sandbox.world.read("runs"), "ran\n");
}

#[test]
fn a_killed_client_only_detaches_and_another_takes_the_command_up() {
    let sandbox = Sandbox::new("");
    let script = format!("echo before; {UNTIL_GO}; read word; echo $word >&2; echo after; exit 3");
    let first = sandbox.exec("").sh(script).spawn();
    first.until_stdout("before\n");
    first.signal(Signal::SIGKILL);
    first.finish();
    let id = sandbox.newest();
    sandbox.act("logs", &id).output().prints("before\n");

    let second = sandbox.act("attach", &id).spawn();
    second.until_stdout("before\n");
    second.signal(Signal::SIGINT);
    second.finish().exits(130);
    assert_eq!(sandbox.list()[0]["state"], "running");

    sandbox.world.write("go", "");
    let third = sandbox.act("attach", &id).output_from(b"typed\n");
    third.exits(3).has_stdout("before\nafter\n").mentions("typed\n");
    sandbox.act("attach", &id).output().exits(3).has_stdout("before\nafter\n");
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    let sandbox = Sandbox::new("");
    for (words, cause) in [
        ("", "nothing to run"),
        ("ls src", "after `--`"),
        ("-- no-such-program", "no-such-program"),
        ("-- ./README.md", "README.md"),
        ("--cwd missing -- true", "missing"),
        ("--shell true -- true", "--shell"),
        ("--timeout 0s -- true", "zero"),
        ("--env NAME -- true", "NAME=VALUE"),
        ("--pass-env UNSET -- true", "not set"),
        ("--background --pass-env HOME -- true", "stored"),
        ("--background --tty -- true", "--tty"),
        ("--background --timeout 1s -- true", "--timeout"),
    ] {
        sandbox.exec(words).output().is_refused(1).mentions(cause);
    }
    for action in ["attach", "logs", "stop"] {
        sandbox.act(action, "no-such-id").output().is_refused(1).mentions("no-such-id");
    }
    sandbox.act("--tty list", "").output().is_refused(1);
    let elsewhere = sandbox.daemon.agentd("exec --json hs1_000000000000000000000000 -- true");
    elsewhere.output().is_refused_with(1, "SESSION_NOT_FOUND");
    assert!(sandbox.list().is_empty());
}
