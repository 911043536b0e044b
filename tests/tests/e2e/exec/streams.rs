//! What goes into a command and comes out of it, on a good connection and a bad one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use agentd_tests::{FlakyProxy, Signal};

use super::Fixture;
use crate::UNTIL_GO;

fn every_byte(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn streams_and_the_exit_status_pass_through_unchanged() {
    let fixture = Fixture::new("");
    let input = every_byte(3 << 20);
    let output = fixture.exec("").sh(r"cat; printf '\377\0aside' >&2; exit 7").output_from(&input);
    assert_eq!(output.exits(7).has_stdout(&input).stderr, b"\xff\0aside");

    fixture.exec("-- cat").output().prints("");
    fixture.exec("").sh("kill -TERM $$").output().exits(143);
    assert_eq!(fixture.list().last().unwrap()["signal"], 15);
    fixture.session.command("attach --no-follow").output().prints("");
}

#[test]
fn output_comes_while_the_command_runs_and_unread_input_is_no_failure() {
    let fixture = Fixture::new("");
    let mut exec = fixture.exec("").sh("read a; echo got $a; read b; echo got $b").spawn();
    exec.write(b"one\n");
    exec.until_stdout("got one\n");
    exec.write(b"two\n");
    exec.finish().prints("got one\ngot two\n");

    let endless = fixture.world.program("sh").arg("-c").arg(r#"yes | "$0" "$@""#);
    let output = fixture.exec("-- head -n 1").under(&endless).output();
    assert_eq!(output.prints("y\n").stderr, b"");
}

#[test]
fn arguments_are_never_joined_into_a_shell_line() {
    let fixture = Fixture::new("");
    let words = [&b"a b"[..], b"", b"$(touch made)", b"; touch made", b"*", b"'", b"\xff\n"];
    let printf = fixture.exec("-- printf [%s]");
    let printf = words.iter().fold(printf, |printf, word| printf.arg(OsStr::from_bytes(word)));
    printf.output().prints(words.map(|word| [b"[", word, b"]"].concat()).concat());
    fixture.exec("--").arg("touch made").output().is_refused(1).mentions("touch made");
    assert!(!fixture.world.workspace.join("made").exists());

    fixture.exec("--shell").arg("echo $(touch made)").output().succeeds();
    assert!(fixture.world.workspace.join("made").exists());
}

#[test]
fn a_dropped_connection_loses_and_repeats_no_byte_and_runs_the_command_once() {
    let fixture = Fixture::new("");
    let proxy =
        FlakyProxy::cutting_after(&[20_000, 70_001, 300_000, 900_000], &fixture.daemon.tcp_address);
    let input = every_byte(3 << 20);
    let exec = fixture.exec("").env("AGENTD_ADDR", &proxy.address);
    exec.sh("echo ran >> runs; cat; exit 5").output_from(&input).exits(5).has_stdout(&input);
    assert!(proxy.made_every_cut());
    assert_eq!(fixture.world.read("runs"), "ran\n");
}

#[test]
fn a_killed_client_only_detaches_and_another_takes_the_command_up() {
    let fixture = Fixture::new("");
    let script = format!("echo before; {UNTIL_GO}; read word; echo $word >&2; echo after; exit 3");
    let first = fixture.exec("").sh(script).spawn();
    first.until_stdout("before\n");
    first.signal(Signal::SIGKILL);
    first.finish();
    let id = fixture.newest_id();
    fixture.manage("logs", &id).output().prints("before\n");

    let second = fixture.manage("attach", &id).spawn();
    second.until_stdout("before\n");
    second.signal(Signal::SIGINT);
    second.finish().exits(130);
    assert_eq!(fixture.list()[0]["state"], "running");

    fixture.world.write("go", "");
    let third = fixture.manage("attach", &id).output_from(b"typed\n");
    third.exits(3).has_stdout("before\nafter\n").mentions("typed\n");
    fixture.manage("attach", &id).output().exits(3).has_stdout("before\nafter\n");
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    let fixture = Fixture::new("");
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
        fixture.exec(words).output().is_refused(1).mentions(cause);
    }
    for action in ["attach", "logs", "stop"] {
        fixture.manage(action, "no-such-id").output().is_refused(1).mentions("no-such-id");
    }
    fixture.manage("--tty list", "").output().is_refused(1);
    let elsewhere = fixture.daemon.agentd("exec --json hs1_000000000000000000000000 -- true");
    elsewhere.output().is_refused_with(1, "SESSION_NOT_FOUND");
    assert!(fixture.list().is_empty());
}
