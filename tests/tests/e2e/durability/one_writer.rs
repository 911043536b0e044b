//! Only one daemon writes a session, however the others race or stall.

use std::time::Instant;
use std::{fs, thread};

use agentd_tests::{
    Daemon, HoldingProxy, Process, SeededRng, Session, Signal, SleepCommand, TreeSnapshot, World,
    eventually,
};

use super::shell::{self, checkpoints, files_of, id_of, lose_workspace};

const ELSEWHERE: &str = "SESSION_OWNED_ELSEWHERE";
/// More commits than the journal keeps plus those that it trims at once, so that old record numbers
/// are free again.
const COMMITS: usize = 14;

fn assert_one_of_two_wakes_wins(world: &World) {
    let daemons = [world.daemon(), world.daemon()];
    let session = shell::start(&daemons[0], "");
    session.call("hibernate");
    for _ in 0..4 {
        lose_workspace(world);
        let wakes = daemons.each_ref().map(|on| session.on(on).command("restore --json").spawn());
        let outputs = wakes.map(Process::finish);
        let (winner, loser) = if outputs[0].is_success() { (0, 1) } else { (1, 0) };
        outputs[winner].succeeds();
        outputs[loser].is_refused_with(1, ELSEWHERE);
        assert!(daemons[winner].has_children() && !daemons[loser].has_children());
        session.on(&daemons[winner]).call("hibernate");
        daemons[winner].until_no_children();
    }
}

/// A daemon that is about to lose its sessions, and the one that takes them.
struct Takeover<'a> {
    world: &'a World,
    old: Daemon,
    new: Daemon,
    rng: SeededRng,
}

impl<'a> Takeover<'a> {
    fn new(world: &'a World, old: Daemon) -> Self {
        let new = world.daemon_with(|serve| serve.words("--keep-checkpoints 1"));
        Self { world, old, new, rng: SeededRng::new(1) }
    }

    /// Starts a session that has a process, and a checkpoint that becomes garbage at the next one.
    fn start(&mut self) -> (Session, SleepCommand) {
        let session = shell::start(&self.old, "");
        let service = SleepCommand::unique();
        session.send(&format!("{service} &"));
        service.until_running();
        self.edit();
        session.call("checkpoint");
        self.edit();
        (session, service)
    }

    fn edit(&mut self) {
        self.world.write("data", self.rng.bytes(200_000));
    }

    /// Pauses the old daemon, takes its session and works on it. Then that daemon goes on, and
    /// `resumed` waits for what it was doing. Returns the session on its new owner.
    fn complete(&mut self, stale: &Session, resumed: impl FnOnce()) -> Session {
        self.old.signal(Signal::SIGSTOP);
        let world = self.world;
        let session = stale.on(&self.new);
        let directory = world.directory(&stale.reference);
        session.command("restore --take-over -C").arg(&directory).output().succeeds();
        let mut newest = String::new();
        for _ in 0..COMMITS {
            world.write(directory.join("data"), self.rng.bytes(20_000));
            newest = id_of(&session.call("checkpoint"));
        }
        let files = TreeSnapshot::of(&directory);
        let listed = checkpoints(&session);

        self.old.signal(Signal::SIGCONT);
        resumed();
        for words in ["send stale", "checkpoint", "hibernate", "destroy"] {
            stale.command(words).arg("--json").output().is_refused_with(1, ELSEWHERE);
        }
        self.old.until_no_children();
        assert_eq!(checkpoints(&session), listed);
        session.call("verify");
        assert_eq!(files_of(world, &self.new, &session, &newest), files);
        assert_eq!(shell::run(&session, "echo mine"), "mine\n");
        session
    }
}

/// Asserts that whatever a stalled daemon acknowledged was committed before the takeover.
fn assert_kept_or_refused(session: &Session, checkpoint: Process, send: Option<Process>) {
    let checkpoint = checkpoint.finish();
    if checkpoint.is_success() {
        assert!(checkpoints(session).contains(&id_of(&checkpoint.json())), "{checkpoint}");
    } else {
        checkpoint.is_refused_with(1, ELSEWHERE);
    }
    let Some(send) = send.map(Process::finish) else { return };
    if send.is_success() {
        let accepted = session.history_of("messageAccepted");
        assert!(accepted.iter().any(|event| event["text"] == "true"), "{accepted:?}");
    } else {
        send.is_refused_with(1, ELSEWHERE);
    }
}

fn assert_a_paused_daemon_does_no_harm(world: &World, rounds: usize) {
    let old = world.daemon_with(|serve| serve.words("--keep-checkpoints 1 --lease 1s"));
    let mut takeover = Takeover::new(world, old);
    for _ in 0..rounds {
        let (stale, service) = takeover.start();
        let started = Instant::now();
        stale.call("checkpoint");
        let moment = takeover.rng.moment_in(started.elapsed());
        takeover.edit();

        let checkpoint = stale.command("checkpoint --json --label late").spawn();
        let send = stale.command("send true --json").spawn();
        thread::sleep(moment);
        let session = takeover.complete(&stale, || service.until_gone());
        assert_kept_or_refused(&session, checkpoint, Some(send));
    }
}

#[test]
fn one_of_two_wakes_at_once_wins_in_a_directory() {
    assert_one_of_two_wakes_wins(&World::new());
}

#[test]
fn a_paused_daemon_does_no_harm_after_a_takeover_in_a_directory() {
    assert_a_paused_daemon_does_no_harm(&World::new(), 3);
}

#[test]
fn one_of_two_wakes_at_once_wins_on_s3() {
    assert_one_of_two_wakes_wins(&World::on_s3());
}

#[test]
fn a_paused_daemon_does_no_harm_after_a_takeover_on_s3() {
    assert_a_paused_daemon_does_no_harm(&World::on_s3(), 1);
}

#[test]
fn no_request_of_a_checkpoint_does_harm_by_arriving_after_a_takeover() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let old = world.daemon_with(|serve| {
        // The lease is so long that no renewal falls between the requests of the checkpoint.
        let serve = serve.words("--keep-checkpoints 1 --lease 10m");
        serve.env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address))
    });
    let mut takeover = Takeover::new(&world, old);
    for passed in 0.. {
        let (stale, service) = takeover.start();
        proxy.hold_after(passed);
        let checkpoint = stale.command("checkpoint --json --label late").spawn();
        eventually("a request is held", || proxy.is_holding() || checkpoint.has_exited());
        if !proxy.is_holding() {
            checkpoint.finish().succeeds();
            return assert!(passed > 3, "the gate saw only {passed} requests");
        }
        let session = takeover.complete(&stale, || {
            proxy.release();
            eventually("the checkpoint is answered", || checkpoint.has_exited());
        });
        assert!(!service.is_running());
        assert_kept_or_refused(&session, checkpoint, None);
    }
}

#[test]
fn a_wake_that_is_overtaken_at_any_request_reports_no_damage() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let slow = world.daemon_with(|serve| {
        serve.words("--lease 10m").env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address))
    });
    let mut takeover = Takeover::new(&world, slow);
    takeover.edit();
    let session = shell::start(&takeover.new, "");
    session.call("hibernate");
    lose_workspace(&world);
    for passed in 0.. {
        proxy.hold_after(passed);
        let wake = session.on(&takeover.old).command("restore --json").spawn();
        eventually("a request is held", || proxy.is_holding() || wake.has_exited());
        if !proxy.is_holding() {
            wake.finish().succeeds();
            proxy.release();
            return assert!(passed > 5, "the gate saw only {passed} requests");
        }
        // Garbage collection deletes everything that the slow daemon has yet to read.
        let directory = world.directory(&format!("overtaken-{passed}"));
        session.command("restore --take-over -C").arg(&directory).output().succeeds();
        for _ in 0..3 {
            world.write(directory.join("data"), takeover.rng.bytes(2_000_000));
            session.call("checkpoint");
        }
        proxy.release();
        let outcome = wake.finish();
        if !outcome.is_success() {
            outcome.is_refused_with(1, ELSEWHERE);
        }
        session.call("hibernate");
        fs::remove_dir_all(&directory).unwrap();
    }
}
