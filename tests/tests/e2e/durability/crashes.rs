//! SIGKILL at any moment loses no checkpoint that was acknowledged. `scripts/crashes` sets
//! `CRASH_ROUNDS` and `CRASH_SEED` for a long run.

use std::time::Instant;
use std::{env, thread};

use agentd_tests::{
    Daemon, Invocation, Output, SeededRng, Session, Signal, TreeSnapshot, World, eventually,
};

use super::shell::{self, files_of, id_of, lose_workspace};

#[derive(Clone, Copy, Debug)]
enum Operation {
    Checkpoint,
    Hibernate,
    Wake,
    Fork,
}

const OPERATIONS: [Operation; 4] =
    [Operation::Checkpoint, Operation::Hibernate, Operation::Wake, Operation::Fork];

/// One session whose daemon is killed again and again, and what that daemon has acknowledged.
struct CrashTest {
    session: Session,
    rng: SeededRng,
    /// The labelled checkpoints that were acknowledged, with the files that each must hold.
    labelled: Vec<(String, TreeSnapshot)>,
    world: World,
}

impl CrashTest {
    /// Edits the workspace of the session, which is awake, and returns the command to run.
    fn prepare(&mut self, operation: Operation) -> (Invocation, TreeSnapshot) {
        for _ in 0..6 {
            let path = format!("{}/{}", self.rng.below(3), self.rng.below(4));
            let size = self.rng.below(300_000);
            self.world.write(path, self.rng.bytes(size as usize));
        }
        let files = TreeSnapshot::of(&self.world.workspace);
        let words = match operation {
            Operation::Checkpoint => "checkpoint --label promised",
            Operation::Hibernate => "hibernate",
            Operation::Fork => "fork",
            Operation::Wake => {
                self.session.call("hibernate");
                lose_workspace(&self.world);
                "restore"
            }
        };
        (self.session.command(words).arg("--json"), files)
    }

    /// Checks that the store has whatever `output` acknowledged, and leaves the session awake.
    fn check_and_wake(
        &mut self,
        daemon: &Daemon,
        operation: Operation,
        output: &Output,
        files: TreeSnapshot,
    ) {
        let acknowledged = output.is_success().then(|| output.json());
        if let (Operation::Hibernate, Some(_)) = (operation, &acknowledged) {
            lose_workspace(&self.world);
        }
        self.session.call("restore --take-over");
        files.assert_is_at(&self.world.workspace);
        match (operation, acknowledged) {
            (Operation::Checkpoint, Some(taken)) => self.labelled.push((id_of(&taken), files)),
            (Operation::Fork, acknowledged) => {
                let promised = acknowledged.map(|fork| fork["ref"].clone());
                let listed = daemon.sessions().into_iter().map(|session| session["ref"].clone());
                let forks: Vec<_> =
                    listed.filter(|reference| *reference != *self.session.reference).collect();
                assert!(promised.iter().all(|promised| forks.contains(promised)));
                for reference in forks {
                    let fork = daemon.session(reference.as_str().expect("a reference"));
                    // A fork that was interrupted may have no checkpoint, but it never has part of
                    // one.
                    match shell::checkpoints(&fork).pop() {
                        Some(id) => assert_eq!(files_of(&self.world, daemon, &fork, &id), files),
                        None => assert_ne!(Some(reference), promised),
                    }
                    let destroy = || fork.command("destroy").output().is_success();
                    eventually("the dead daemon's lease lets the fork be destroyed", destroy);
                }
            }
            _ => {}
        }
    }

    fn crash(&mut self, daemon: Daemon, operation: Operation) -> Daemon {
        // A first run with no crash measures how long the operation takes on this machine.
        let (command, files) = self.prepare(operation);
        let started = Instant::now();
        let output = command.output();
        let moment = self.rng.moment_in(started.elapsed());
        self.check_and_wake(&daemon, operation, output.succeeds(), files);

        let (command, files) = self.prepare(operation);
        let loses_state = self.rng.below(2) == 0;
        let client = command.spawn();
        thread::sleep(moment);
        daemon.signal(Signal::SIGKILL);
        // The client would retry, and the test is only about what this daemon acknowledged.
        client.signal(Signal::SIGKILL);
        let output = client.finish();
        let daemon = if loses_state {
            daemon.kill_and_delete_state();
            start_daemon(&self.world)
        } else {
            daemon.crash_and_restart()
        };
        let outcome = if output.is_success() { "acknowledged" } else { "cut short" };
        let state = if loses_state { "lost" } else { "kept" };
        println!("  {operation:?} killed after {moment:.1?}: {outcome}, state directory {state}");
        self.session = self.session.on(&daemon);
        self.check_and_wake(&daemon, operation, &output, files);
        self.session.call("verify");
        daemon
    }
}

fn start_daemon(world: &World) -> Daemon {
    world.daemon_with(|serve| serve.words("--keep-checkpoints 1 --lease 2s"))
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("the setting is a number"))
}

#[test]
fn every_acknowledged_checkpoint_survives_sigkill() {
    let seeds = setting("CRASH_ROUNDS", 8).div_ceil(OPERATIONS.len() as u64);
    let first = setting("CRASH_SEED", 1);
    for seed in first..first + seeds {
        println!("seed {seed}");
        let world = World::new();
        let mut daemon = start_daemon(&world);
        let session = shell::start(&daemon, "");
        let mut test =
            CrashTest { session, rng: SeededRng::new(seed), labelled: Vec::new(), world };
        for operation in OPERATIONS {
            daemon = test.crash(daemon, operation);
        }
        for (id, files) in &test.labelled {
            assert_eq!(&files_of(&test.world, &daemon, &test.session, id), files);
        }
        daemon.end(Signal::SIGTERM).succeeds();
    }
}

#[test]
fn a_hibernation_that_is_acknowledged_after_a_crash_has_the_latest_files() {
    let world = World::new();
    let daemon = world.daemon();
    let session = shell::start(&daemon, "");
    session.call("checkpoint");
    world.write("work", "after the last checkpoint");
    let files = TreeSnapshot::of(&world.workspace);

    let _daemon = daemon.crash_and_restart();
    session.call("hibernate");
    lose_workspace(&world);
    session.call("restore");
    files.assert_is_at(&world.workspace);
}
