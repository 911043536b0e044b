//! Named Environments, and variables across a wake.

use std::path::PathBuf;

use agentd_tests::model::TOOL_REPORT;
use agentd_tests::{Daemon, Signal, World};

use super::assert_no_file_holds;

const SECRET: &str = "a-value-to-keep-secret";
const MEASURE: &str = "run: echo ${#KEY}";

fn with_environments(world: &World) -> (Daemon, PathBuf) {
    let directory = world.directory("environments");
    let staging =
        format!("\u{feff}# Staging\r\n\r\nexport KEY=\"{SECRET}\"\r\nPLACE='a b' # c\r\n");
    world.write(directory.join("staging.env"), staging);
    world.write(directory.join("production.env"), "PLACE=live\n");
    (world.daemon_with(|serve| serve.arg("--env-dir").arg(&directory)), directory)
}

fn secret_length_report() -> String {
    format!("{TOOL_REPORT}{}", SECRET.len())
}

#[test]
fn an_environment_is_chosen_by_name_and_an_unknown_one_lists_the_known() {
    let world = World::new();
    let (daemon, _) = with_environments(&world);
    let unknown = daemon.agentd("run -p hello --env testing").output();
    unknown.is_refused(1).mentions("testing").mentions("staging").mentions("production");
    assert!(daemon.sessions().is_empty());

    let show = |name| daemon.agentd("run -p --env").arg(name).sh("echo $PLACE/$KEY").output();
    show("staging").prints(format!("a b/{SECRET}\n"));
    show("production").prints("live/\n");
}

#[test]
fn an_environments_values_outlast_a_wake_and_are_written_nowhere() {
    let world = World::new();
    let (daemon, _) = with_environments(&world);
    let session = daemon.agentd("run --rpc --env staging").detach();
    assert_eq!(session.ask(MEASURE), secret_length_report());
    session.hibernate();
    assert_eq!(session.ask(MEASURE), secret_length_report());

    assert!(!session.call("inspect").to_string().contains(SECRET));
    assert_no_file_holds(&world, &daemon.state_dir, SECRET);
    let log = daemon.end(Signal::SIGTERM);
    assert!(!String::from_utf8_lossy(&log.succeeds().stderr).contains(SECRET), "{log}");
    assert_no_file_holds(&world, &world.store, SECRET);
}

#[test]
fn a_wake_that_lacks_its_environment_says_which() {
    let world = World::new();
    let (daemon, directory) = with_environments(&world);
    let session = daemon.agentd("run --rpc --env staging -- cat").detach();
    session.hibernate();
    std::fs::remove_file(directory.join("staging.env")).unwrap();
    session.command("restore").output().is_refused(1).mentions("staging");
}

#[test]
fn a_wake_that_lacks_a_passed_variable_says_which() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run --rpc --pass-env KEY").env("KEY", SECRET);
    let session = run.detach();
    session.hibernate();

    // The first daemon still has the value in memory.
    let other = world.daemon();
    let session = session.on(&other);
    session.command("restore").output().is_refused(1).mentions("KEY");
    let send = session.command("send --wait --pass-env KEY").env("KEY", SECRET).arg(MEASURE);
    send.output().prints(secret_length_report() + "\n");
}

#[test]
fn the_on_demand_daemon_finds_a_relative_directory() {
    let world = World::new();
    world.write("../environments/local.env", "PLACE=here\n");
    let run = world.agentd("run -p --env local").env("AGENTD_ENV_DIR", "../environments");
    run.sh("echo $PLACE").output().prints("here\n");
}
