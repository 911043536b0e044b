//! Deals faults from two shuffled decks at once: one for the sandboxes and one for the store.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use agentd_tests::{SeededRng, Signal, children};
use nix::sys::signal::kill;

use crate::caller::{Caller, Message};
use crate::history::now;
use crate::job;
use crate::rig::{Rig, millis, within};
use crate::sandbox::Sandbox;
use crate::store::Condition;

#[derive(Clone, Copy)]
enum Fault {
    KillDaemon,
    LoseSandbox,
    TerminateDaemon,
    PausePastTakeover,
    KillKeeper,
    FillDisk,
    StallOwner,
    Store(&'static str, Condition),
}

const SANDBOX_FAULTS: [Fault; 9] = [
    Fault::KillDaemon,
    Fault::LoseSandbox,
    Fault::TerminateDaemon,
    Fault::PausePastTakeover,
    Fault::KillKeeper,
    Fault::KillKeeper,
    Fault::KillKeeper,
    Fault::FillDisk,
    Fault::StallOwner,
];
const STORE_FAULTS: [Fault; 3] = [
    Fault::Store("cut-store", Condition::Cut),
    Fault::Store("slow-store", Condition::Slow),
    Fault::Store("lose-answers", Condition::Lossy),
];

struct Dealer<'a> {
    rig: &'a Rig,
    rng: SeededRng,
    start: Instant,
    length: Duration,
}

/// Returns when the time is up, each fault has had its turn and all is mended.
pub fn inflict(rig: &Rig) {
    // A create that a fault makes fail uses up its reference.
    let all_exist = || rig.sessions.iter().all(|session| session.exists.load(Ordering::Relaxed));
    rig.insist("create the sessions", || all_exist().then_some(()));
    let (start, length) = (Instant::now(), Duration::from_secs(rig.options.seconds.into()));
    if !rig.options.sabotage.is_empty() {
        return thread::sleep(length);
    }
    // A short run has no time for calm, and a long one needs it for its cycles.
    let gap = (rig.options.seconds * 20).clamp(3_000, 10_000);
    let dealer = |purpose| Dealer { rig, rng: rig.rng(purpose, 0), start, length };
    thread::scope(|scope| {
        scope.spawn(|| dealer("sandbox faults").deal(&SANDBOX_FAULTS, gap));
        scope.spawn(|| dealer("store faults").deal(&STORE_FAULTS, gap * 5));
    });
}

impl Dealer<'_> {
    fn deal(&mut self, faults: &[Fault], longest_gap: u32) {
        for round in 0.. {
            let mut deck = faults.to_vec();
            while !deck.is_empty() {
                let left = self.length.saturating_sub(self.start.elapsed());
                thread::sleep(millis(self.rng.below(longest_gap)).min(left));
                if round > 0 && self.start.elapsed() >= self.length {
                    return;
                }
                let card = self.rng.below(deck.len() as u32) as usize;
                self.play(deck.swap_remove(card));
            }
        }
    }

    fn play(&mut self, fault: Fault) {
        let (rig, side) = (self.rig, self.rng.below(2) as usize);
        let sandbox = &rig.sandboxes[side];
        // The second daemon then lives long enough to show a trend in its memory.
        let mortal =
            if self.start.elapsed() < self.length / 5 { sandbox } else { &rig.sandboxes[0] };
        let (time, began) = (millis(2000 + self.rng.below(5000)), now());
        match fault {
            Fault::KillDaemon => self.restart(mortal, "kill-daemon", Signal::SIGKILL, |_| {}),
            Fault::LoseSandbox => {
                self.restart(mortal, "lose-sandbox", Signal::SIGKILL, Sandbox::wipe)
            }
            Fault::TerminateDaemon => {
                self.restart(mortal, "terminate-daemon", Signal::SIGTERM, |_| {})
            }
            Fault::PausePastTakeover => {
                rig.insist("a takeover", || self.pause_past_takeover());
            }
            Fault::KillKeeper => {
                rig.insist("a keeper to kill", || self.kill_keeper());
            }
            Fault::FillDisk => {
                self.until_at_work(sandbox);
                sandbox.fill_disk(time);
                rig.fault("fill-disk", sandbox.name, began);
            }
            Fault::StallOwner => job::stall_owner(rig, sandbox, &mut self.rng),
            Fault::Store(kind, condition) => {
                let (target, sandboxes) = match self.rng.below(2) {
                    0 => ("both", &rig.sandboxes[..]),
                    _ => (sandbox.name, &rig.sandboxes[side..=side]),
                };
                sandboxes.iter().for_each(|sandbox| sandbox.link.set(condition));
                thread::sleep(time);
                sandboxes.iter().for_each(|sandbox| sandbox.link.set(Condition::Sound));
                rig.fault(kind, target, began);
            }
        }
    }

    /// A fault in an empty sandbox shows little.
    fn until_at_work(&self, sandbox: &Sandbox) {
        within(millis(3000), || !self.rig.tap.held_by(sandbox.name).is_empty());
    }

    fn restart(&mut self, sandbox: &Sandbox, kind: &str, signal: Signal, meanwhile: fn(&Sandbox)) {
        self.until_at_work(sandbox);
        let began = now();
        sandbox.end(signal);
        meanwhile(sandbox);
        // At once, it races with the old one's keepers. Later, with the other daemon.
        thread::sleep(millis(self.rng.below(2) * self.rng.below(6000)));
        sandbox.start();
        self.rig.fault(kind, sandbox.name, began);
    }

    fn kill_keeper(&mut self) -> Option<()> {
        let (sandbox, began) = (&self.rig.sandboxes[self.rng.below(2) as usize], now());
        let keepers = children(sandbox.pid()?);
        kill(*self.pick(&keepers)?, Signal::SIGKILL).ok()?;
        self.rig.fault("kill-keeper", sandbox.name, began);
        Some(())
    }

    /// Stops a daemon until the other has claimed one of its sessions and been sent a message.
    fn pause_past_takeover(&mut self) -> Option<()> {
        let (rig, side, began) = (self.rig, self.rng.below(2) as usize, now());
        let paused = &rig.sandboxes[side];
        let held = rig.tap.held_by(paused.name);
        let held: Vec<_> = rig.sessions.iter().filter(|it| held.contains(&it.reference)).collect();
        let session = *self.pick(&held)?;
        let before = rig.tap.takeovers(&session.reference);

        paused.signal(Signal::SIGSTOP);
        let caller = Caller::new(rig, session, 1 - side);
        let restore = ["restore", "restore --take-over"][self.rng.below(2) as usize];
        let message = Message::new(session, false, &mut self.rng);
        let was_taken = within(Duration::from_secs(30), || caller.call(restore).is_ok())
            && rig.tap.takeovers(&session.reference) > before;
        drop(caller.send(&message, true, Duration::from_secs(10)));
        paused.signal(Signal::SIGCONT);
        let kind = if was_taken { "pause-past-takeover" } else { "pause-daemon" };
        rig.fault(kind, paused.name, began);
        Caller::new(rig, session, side).deliver(&message, true);
        was_taken.then_some(())
    }

    fn pick<'b, T>(&mut self, choices: &'b [T]) -> Option<&'b T> {
        choices.get(self.rng.below(choices.len().max(1) as u32) as usize)
    }
}
