//! A service gets SIGTERM before the last checkpoint, and comes back after those that it needs.

use agentd_tests::{SleepCommand, World, eventually};

use crate::exec::Fixture;

/// It refuses to start while its lock file exists.
fn locking_service(name: &str) -> String {
    format!(
        "mkdir {name}.lock || exit; trap 'rmdir {name}.lock; echo stop {name} >>log; exit' TERM
        echo start {name} >>log; while :; do sleep 0.05; done"
    )
}

fn until_log_has(world: &World, lines: usize) {
    let read = || std::fs::read_to_string(world.workspace.join("log")).unwrap_or_default();
    eventually("the log has its lines", || read().lines().count() == lines);
}

#[test]
fn services_end_in_reverse_order_and_their_lock_files_are_in_no_checkpoint() {
    let fixture = Fixture::new("");
    for (count, name) in [(1, "a"), (2, "b")] {
        fixture.exec("--background").sh(locking_service(name)).output().succeeds();
        until_log_has(&fixture.world, count);
    }
    fixture.session.call("hibernate");
    fixture.world.delete_workspace();
    fixture.session.call("restore");
    until_log_has(&fixture.world, 6);
    assert!(fixture.world.read("log").starts_with("start a\nstart b\nstop b\nstop a\nstart"));
    fixture.session.call("stop");
    assert!(fixture.world.read("log").ends_with("stop b\nstop a\n"));
}

#[test]
fn a_service_that_ignores_sigterm_does_not_keep_its_session_awake() {
    let fixture = Fixture::new("");
    let sleep = SleepCommand::unique();
    fixture.exec("--background").sh(format!("trap '' TERM; {sleep}")).output().succeeds();
    sleep.until_running();
    fixture.session.call("hibernate");
    assert!(!sleep.is_running());
    assert!(fixture.session.history_of("notice")[0].to_string().contains("did not end on SIGTERM"));
}

#[test]
fn the_services_come_back_if_the_sleep_fails() {
    let fixture = Fixture::new("");
    fixture.exec("--background").sh(locking_service("a")).output().succeeds();
    until_log_has(&fixture.world, 1);
    let moved = fixture.world.workspace.with_file_name("moved");
    std::fs::rename(&fixture.world.workspace, &moved).unwrap();
    fixture.session.command("hibernate").output().exits(1);
    std::fs::rename(&moved, &fixture.world.workspace).unwrap();
    fixture.exec("-- true").output().succeeds();
    eventually("the service runs again", || {
        fixture.list()[..].iter().any(|exec| exec["state"] == "running")
    });
}

#[test]
fn a_service_starts_again_only_once_the_earlier_ones_listen() {
    let fixture = Fixture::new("");
    let server = "import socket, time
time.sleep(0.5)
try: port = int(open('port').read())
except FileNotFoundError: port = 0
server = socket.create_server(('127.0.0.1', port))
open('port', 'w').write(str(server.getsockname()[1]))
open('log', 'a').write('server\\n')
while True: server.accept()";
    let client = "import socket, time
socket.create_connection(('127.0.0.1', int(open('port').read())))
open('log', 'a').write('client\\n')
time.sleep(1000)";
    for (count, program) in [(1, server), (2, client)] {
        fixture.exec("--background -- python3 -u -c").arg(program).output().succeeds();
        until_log_has(&fixture.world, count);
    }
    fixture.session.call("hibernate");
    fixture.session.call("restore");
    until_log_has(&fixture.world, 4);
}

#[test]
fn the_agent_is_told_once_of_the_background_processes_that_a_sleep_ended() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let [own, service] = [(); 2].map(|()| SleepCommand::unique());
    daemon
        .agentd("exec --background")
        .arg(&session.reference)
        .sh(service.to_string())
        .output()
        .succeeds();
    session.ask(&format!("run: setsid {own} >/dev/null 2>&1 &"));
    own.until_running();
    let next_message = || {
        session.call("hibernate");
        session.ask("hello");
        world.model.requests().pop().unwrap().body.matches("ended these background").count()
    };
    assert_eq!(next_message(), 1);
    let body = world.model.requests().pop().unwrap().body;
    assert!(body.matches(&own.to_string()).count() > 2 && !body.contains(&service.to_string()));
    assert_eq!(next_message(), 1);
}
