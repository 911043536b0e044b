//! Neither a client that stops reading nor a large number of orphans blocks a daemon.

use std::fs;

use agentd_tests::{Daemon, Invocation, Signal, World, eventually};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::until_exit;
use crate::UNTIL_GO;

const FLOOD_BYTES: u64 = 200_000_000;

fn peak_memory(daemon: &Daemon) -> u64 {
    let status =
        fs::read_to_string(format!("/proc/{}/status", daemon.pid())).expect("the daemon runs");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kib.expect("the status has the peak memory") << 10
}

fn piped(world: &World, command: Invocation, filter: &str) -> Invocation {
    command.under(&world.program("sh").arg("-c").arg(format!("\"$@\" | {filter}")).arg("sh"))
}

#[test]
fn a_client_that_stops_reading_holds_nobody_up_and_costs_no_memory() {
    let world = World::new();
    let daemon = world.daemon();
    let script = format!("echo ready; {UNTIL_GO}; head -c {FLOOD_BYTES} /dev/zero; echo done");
    let owner = piped(&world, daemon.agentd("run -p").sh(script), "wc -c").spawn();
    let session = daemon.session(&owner.reference());
    let reading = piped(&world, session.command("attach"), "tail -c 5").spawn();
    let stalled = session.attach();
    stalled.until_stdout("ready\n");
    stalled.signal(Signal::SIGSTOP);
    let before = peak_memory(&daemon);

    world.write("go", "");
    owner.finish().prints(format!("{}\n", FLOOD_BYTES + "ready\ndone\n".len() as u64));
    reading.finish().prints("done\n");
    let growth = peak_memory(&daemon) - before;
    assert!(growth < FLOOD_BYTES / 4, "the daemon grew by {growth} bytes");
}

fn orphans(count: u32) -> String {
    format!("for n in $(seq {count}); do (true &); done")
}

/// The `status` of each process in the PID namespace whose first process is `init`.
fn statuses(init: Pid) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{init}/root/proc")).expect("init runs").flatten();
    entries.filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok()).collect()
}

#[test]
fn as_pid_1_the_daemon_reaps_every_orphan_and_gives_each_command_its_own_status() {
    let world = World::new();
    // These orphans belong to no session, like those of `docker exec`, so PID 1 adopts them.
    let entry = format!("(cd \"$0\"; {UNTIL_GO}; {}; touch over) & exec \"$@\"", orphans(1000));
    let container = world.program("unshare").words("-Urpf --mount-proc --kill-child sh -c");
    let container = container.arg(entry).arg(&world.workspace);
    let daemon = world.daemon_with(|serve| serve.under(&container));
    let init = daemon.children()[0];

    let runs = [0, 1, 2, 3, 4].map(|status| {
        let script = format!("echo ready; {UNTIL_GO}; {}; exit {status}", orphans(100));
        (status, daemon.agentd("run -p").sh(script).spawn())
    });
    for (_, run) in &runs {
        run.until_stdout("ready\n");
    }
    world.write("go", "");
    for (status, run) in runs {
        run.finish().exits(status);
    }
    eventually("every orphan has been made", || world.workspace.join("over").exists());
    eventually("only init and the daemon are left", || statuses(init).len() == 2);

    kill(init, Signal::SIGTERM).unwrap();
    until_exit(daemon).succeeds();
}
