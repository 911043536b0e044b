//! The Dockerfile, and the daemon as a container's first process.

use std::thread;

use agentd_tests::{ContainerDaemon, Engine, World, eventually};

#[test]
fn the_image_has_its_tools_and_is_not_root() {
    let world = World::new();
    for engine in [Engine::Docker, Engine::Podman] {
        let run = engine.command(&world, "run --rm --network none --entrypoint sh");
        let script = "for it in agentd sandbox-exec git node pi; do $it --version >&2; done; id -u";
        run.arg(engine.image()).arg("-ec").arg(script).output().prints("10001\n");
    }
}

#[test]
fn as_pid_1_the_daemon_reaps_orphans_and_every_command_gets_its_own_status() {
    let world = World::on_s3();
    let daemon = ContainerDaemon::start(&world, "", "");
    assert_eq!(daemon.shell("mkdir /workspace/repo; cat /proc/1/comm"), "agentd\n");
    let session = daemon.agentd("run --mode rpc -C /workspace/repo -- cat").detach();
    let orphans = |count: u32| format!("for _ in $(seq {count}); do (sleep 0.1 &); done");

    thread::scope(|scope| {
        // PID 1 adopts the orphans of `docker exec`, and a session's supervisor adopts those of a
        // command.
        scope.spawn(|| daemon.shell(&orphans(1000)));
        for status in 0..10 {
            let exec = daemon.agentd("exec").arg(&session.reference);
            exec.sh(format!("{}; exit {status}", orphans(20))).output().exits(status);
        }
    });
    let leftovers = r"cat /proc/[0-9]*/stat 2>/dev/null | grep -E '\(sleep\)|\) Z ' || true";
    eventually("no orphan or zombie is left", || daemon.shell(leftovers).is_empty());
}

#[test]
fn the_container_turns_healthy_and_docker_stop_hibernates_its_sessions() {
    let world = World::on_s3();
    let first = ContainerDaemon::start(&world, "--health-interval 500ms", "");
    eventually("it is healthy", || first.inspect(".State.Health.Status") == "healthy");
    first.shell("mkdir /workspace/repo");
    let run = first.agentd("run --mode rpc -C /workspace/repo");
    let session = run.sh("date +%N >> starts; echo ready; exec cat").detach();
    session.attach().until_stdout("ready\n");
    let starts = first.shell("echo unsaved >> /workspace/repo/starts; cat /workspace/repo/starts");

    first.docker("stop --time 30").output().succeeds();
    assert_eq!(first.inspect(".State.ExitCode"), "0");
    drop(first);

    let second = ContainerDaemon::start(&world, "", "");
    assert_eq!(second.session(&session.reference).state(), "hibernated");
    second.agentd("fs cat").arg(&session.reference).arg("starts").output().prints(starts);
}

#[test]
fn health_needs_no_token_and_starts_no_daemon() {
    let world = World::new();
    world.agentd("health --json").output().is_refused_with(1, "DAEMON_UNREACHABLE");
    assert!(world.on_demand_daemon().is_none());

    let daemon = world.daemon();
    world.agentd("health --addr").arg(&daemon.tcp_address).output().prints("serving\n");
    assert_eq!(daemon.agentd("health --json").output().json()["status"], "serving");
}

#[test]
fn root_in_a_default_container_runs_the_agent_and_its_commands_as_another_user() {
    let world = World::on_s3();
    let daemon = ContainerDaemon::start(&world, "--user 0:0", "");
    daemon.shell("install -d -o agentd -g agentd /workspace/repo");
    let run = daemon.agentd("run --mode rpc --run-as agentd -C /workspace/repo");
    let session = run.detach();
    assert!(session.ask("run: touch made; id -u").contains("10001"));
    let exec = daemon.agentd("exec").arg(&session.reference);
    exec.clone().sh("id -u").output().prints("10001\n");
    // Root has no CAP_SYS_PTRACE here, and must still see the user's sockets.
    let server = "require('net').createServer().listen(0, '127.0.0.1')";
    exec.clone().words("--background -- node -e").arg(server).output().succeeds();
    eventually("its port is listed", || session.call("ports")[0]["address"] == "127.0.0.1");

    session.hibernate();
    daemon.shell("rm -r /workspace/repo");
    assert!(session.ask("run: echo more >> made && echo written").contains("written"));
    exec.sh("stat -c %u . made").output().prints("10001\n10001\n");
}
