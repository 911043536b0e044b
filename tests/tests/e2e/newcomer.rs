//! Each mistake that a new user makes is answered with its cause and the next step.

use std::os::unix::fs::symlink;

use agentd_tests::{Invocation, World};
use serde_json::json;

const PACKAGE: &str = "@earendil-works/pi-coding-agent";

/// Installs a script as `pi`, laid out as npm would.
fn install_pi(world: &World, version: &str, script: &str) {
    let package = world.home.join(".local/lib/node_modules").join(PACKAGE);
    let manifest = json!({"name": PACKAGE, "version": version});
    world.write(package.join("package.json"), manifest.to_string());
    let program = package.join("dist/cli.js");
    world.write(&program, format!("#!/bin/sh\n{script}\n"));
    world.program("chmod").arg("+x").arg(&program).output().succeeds();
    if !world.bin.join("pi").exists() {
        symlink(program, world.bin.join("pi")).expect("link the program");
    }
}

/// Why `doctor` warns about the agent, and what it advises.
fn warning(doctor: Invocation) -> Option<String> {
    let found = doctor.output().json();
    let agent = found["checks"]
        .as_array()
        .expect("the checks")
        .iter()
        .find(|check| check["name"] == "agent");
    agent.expect("a check of the agent")["failure"]
        .as_object()
        .map(|check| format!("{} {}", check["message"], check["fix"]))
}

#[test]
fn a_missing_pi_is_refused_with_the_command_that_installs_it() {
    let world = World::new();
    let run = world.agentd("run -p hello").env("PATH", &world.bin).output();
    run.is_refused(1).mentions("npm install").mentions(PACKAGE);
}

#[test]
fn the_old_pi_that_npm_picks_on_an_old_node_is_refused() {
    let world = World::new();
    install_pi(&world, "0.74.2", "echo ran");
    world.agentd("run -p hello").output().is_refused(1).mentions("0.74.2").mentions("Node 22.19");
    // Compared as text, 0.100 would sort before the minimum version.
    for version in ["0.99.0", "0.100.0", "1.0.0-beta.1"] {
        install_pi(&world, version, "echo ran");
        world.agentd("run --mode json hello").output().prints("ran\n");
    }
}

#[test]
fn doctor_runs_the_agent_and_names_the_daemons_process() {
    let world = World::new();
    let daemon = world.daemon();
    install_pi(&world, "1.10.0", "echo Node.js v20.20.2 >&2; exit 1");
    let text = warning(daemon.agentd("doctor --json")).expect("a warning");
    assert!(text.contains("v20.20.2") && text.contains("Node 22.19"), "{text}");

    install_pi(&world, "1.10.0", r#"test "$*" = --version"#);
    assert_eq!(warning(daemon.agentd("doctor --json --network off")), None);
    let process = format!("process {},", daemon.pid());
    assert!(daemon.agentd("doctor").output().text().contains(&process));
}

#[test]
fn a_failed_turn_says_how_to_change_the_key() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.command("send fail --wait").output().exits(1).mentions("session hibernate");
}

#[test]
fn a_command_with_a_part_left_out_is_put_right() {
    let world = World::new();
    for (words, advice) in [
        ("list", "`agentd session list`"),
        ("cat a b", "`agentd fs cat`"),
        ("session cat", "--help"),
        ("run -p make test", "after `--`"),
    ] {
        world.agentd(words).output().is_refused(1).mentions(advice);
    }
}

#[test]
fn the_home_directory_is_no_workspace() {
    let world = World::new();
    let run = world.agentd("run -p -- true").env("XDG_STATE_HOME", world.home.join("state"));
    let run = run.dir(&world.home).output();
    run.is_refused(1).mentions("your whole home").mentions("project");
}
