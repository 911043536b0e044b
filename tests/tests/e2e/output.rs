//! `run` with any command: stdout and the exit status are the agent's own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use agentd_tests::{SleepCommand, World};

use crate::UNTIL_GO;

#[test]
fn the_agents_output_is_its_own_in_every_mode() {
    let world = World::new();
    let daemon = world.daemon();
    world.shell("head -c 5000000 /dev/urandom > noise");
    let noise = fs::read(world.workspace.join("noise")).unwrap();
    for mode in ["-p", "--mode json", "--mode rpc"] {
        let run = daemon.agentd("run").words(mode).sh("cat noise; echo aside >&2").output();
        run.prints(&noise).mentions("aside\n");
    }
}

#[test]
fn the_agents_exit_status_is_its_own() {
    let world = World::new();
    let daemon = world.daemon();
    for (script, status) in [("true", 0), ("exit 3", 3), ("exit 255", 255), ("kill $$", 128 + 15)] {
        let run = daemon.agentd("run -p").sh(script).output();
        run.exits(status).has_stdout("");
        assert_eq!(daemon.session(&run.reference()).call("inspect")["exitCode"], status);
    }
}

#[test]
fn the_reference_comes_as_soon_as_the_session_exists() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run -p").sh(UNTIL_GO).spawn();
    assert!(daemon.session(&run.reference()).call("inspect")["exitCode"].is_null());
    world.write("go", "");
    run.finish().prints("");
}

#[test]
fn a_character_split_across_writes_and_invalid_utf8_arrive_unchanged() {
    let world = World::new();
    let daemon = world.daemon();
    let script = format!(r"printf '\342\202'; {UNTIL_GO}; printf '\254\377\000\r\n\303'");
    let run = daemon.agentd("run -p").sh(script).spawn();
    run.until_stdout(b"\xe2\x82");
    world.write("go", "");
    run.finish().prints(b"\xe2\x82\xac\xff\0\r\n\xc3");
}

#[test]
fn a_command_that_reads_stdin_sees_its_end_when_there_is_none() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p").sh("cat; echo end").output().prints("end\n");
}

#[test]
fn stdin_is_passed_through() {
    let world = World::new();
    let daemon = world.daemon();
    let input = b"one\n\xff\0two";
    for mode in ["-p", "--mode rpc"] {
        daemon.agentd("run").words(mode).words("-- cat").output_from(input).prints(input);
    }
}

#[test]
fn arguments_pass_through_no_shell() {
    let world = World::new();
    let daemon = world.daemon();
    let odd = OsStr::from_bytes(b"$HOME; 'a b' \xff");
    let run = daemon.agentd("run -p -- printf [%s] --json").arg("").arg(odd);
    run.output().prints(b"[--json][][$HOME; 'a b' \xff]");
}

#[test]
fn a_background_child_that_holds_stdout_does_not_delay_the_end() {
    let world = World::new();
    let daemon = world.daemon();
    let child = SleepCommand::unique();
    let run = daemon.agentd("run -p").sh(format!("{child} & {UNTIL_GO}; echo done")).spawn();
    child.until_running();
    world.write("go", "");
    run.finish().prints("done\n");
    assert!(!child.is_running());
}
