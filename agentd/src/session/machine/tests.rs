use proptest::{prelude::*, test_runner::RngSeed};

use super::{Effect::*, Input::*, *};

const IDLE: Duration = Duration::from_secs(900);
const AGENT: Rules = Rules {
    interactive: true,
    has_turns: true,
    is_stored: true,
    idle_timeout: IDLE,
    approval_timeout: IDLE.saturating_mul(4),
};

/// A machine on a clock that only the test moves.
struct Paused {
    machine: Machine,
    now: Instant,
}

impl Paused {
    fn idle(rules: Rules) -> Self {
        let now = Instant::now();
        let mut paused = Self { machine: Machine::new(rules, State::Waking, true, 0, now), now };
        assert_eq!(paused.step(Ready), []);
        paused
    }

    fn in_turn() -> Self {
        let mut paused = Self::idle(AGENT);
        assert_eq!(paused.step(Queued), [Deliver]);
        paused.step(Busy);
        paused
    }

    fn step(&mut self, input: Input) -> Vec<Effect> {
        self.machine.step(input, self.now)
    }

    fn at_deadline(&mut self) -> Vec<Effect> {
        self.now = self.now.max(self.machine.deadline().expect("a deadline"));
        self.step(Tick)
    }
}

fn base(retire: Option<Outcome>, before_sleep: bool) -> Effect {
    Effect::Save(super::Save { base: true, retire, requested: false, before_sleep })
}

#[test]
fn a_base_comes_before_the_first_message_and_after_each_turn() {
    let now = Instant::now();
    let mut session = Paused { machine: Machine::new(AGENT, State::Starting, false, 2, now), now };
    assert_eq!(session.step(Ready), [base(None, false)]);
    assert_eq!(session.step(Saved), [Deliver]);
    assert_eq!(session.step(Settled), [base(Some(Outcome::Done), false)]);
    assert_eq!(session.step(Saved), [Deliver]);
}

#[test]
fn an_idle_session_sleeps_only_once_its_checkpoint_is_durable() {
    let mut session = Paused::idle(AGENT);
    assert_eq!(session.machine.deadline(), Some(session.now + IDLE));
    assert_eq!(session.at_deadline(), [base(None, true)]);
    assert_eq!(session.step(SaveFailed), []);
    assert_eq!(session.machine.state(), State::Idle);
    assert_eq!(session.at_deadline(), [base(None, true)]);
    assert_eq!(session.step(Saved), [End(Ending::Hibernated)]);
}

#[test]
fn busy_is_not_idle() {
    let mut session = Paused::in_turn();
    session.now += IDLE * 100;
    assert_eq!(session.step(Tick), []);
    assert_eq!(session.step(Hibernate { force: false }), [StayAwake]);
    assert_eq!(session.machine.state(), State::Busy);
}

#[test]
fn a_message_during_the_last_checkpoint_keeps_the_session_awake() {
    let mut session = Paused::idle(AGENT);
    session.at_deadline();
    assert_eq!(session.step(Queued), []);
    assert_eq!(session.step(Saved), [Deliver]);
}

#[test]
fn a_visit_keeps_the_session_awake_and_is_saved_before_the_next_message() {
    let mut session = Paused::idle(AGENT);
    session.step(Visited(true));
    assert_eq!(session.step(Hibernate { force: false }), [StayAwake]);
    assert_eq!(session.at_deadline(), [base(None, false)]);
    session.step(Saved);
    assert_eq!(session.machine.deadline(), None);
    session.step(Visited(false));
    assert!(session.machine.unsaved_since().is_some());
    assert_eq!(session.step(Queued), [base(None, false)]);
    assert_eq!(session.step(Saved), [Deliver]);
}

#[test]
fn a_visit_during_the_last_checkpoint_calls_for_another() {
    let mut session = Paused::idle(AGENT);
    session.at_deadline();
    session.step(Visited(true));
    session.step(Visited(false));
    session.step(Shutdown);
    assert_eq!(session.step(Saved), [base(None, true)]);
    assert_eq!(session.step(Saved), [End(Ending::Hibernated)]);
}

#[test]
fn force_keeps_the_work_of_a_turn_that_will_not_end() {
    let mut session = Paused::in_turn();
    assert_eq!(session.step(Hibernate { force: true }), [CancelTurn]);
    assert_eq!(session.at_deadline(), [base(Some(Outcome::Interrupted), true)]);
    assert_eq!(session.step(Saved), [End(Ending::Hibernated)]);
}

#[test]
fn an_approval_left_open_is_cancelled_for_sleep() {
    let mut session = Paused::in_turn();
    session.step(Waiting(true));
    assert_eq!(session.machine.deadline(), Some(session.now + AGENT.approval_timeout));
    assert_eq!(session.at_deadline(), [CancelTurn]);
    session.step(Waiting(false));
    assert_eq!(session.step(Settled), [base(Some(Outcome::Interrupted), true)]);
}

#[test]
fn stop_escalates() {
    let mut session = Paused::in_turn();
    assert_eq!(session.step(Stop), [CancelTurn]);
    assert_eq!([(); 3].map(|()| session.at_deadline()), [[Terminate], [Terminate], [Kill]]);
    let ending = Ending::Ended { crashed: false, retire: Some(Outcome::Interrupted) };
    assert_eq!(session.step(AgentEnded { success: false }), [End(ending)]);
}

#[test]
fn a_crash_in_a_turn_leaves_its_message_pending() {
    assert_eq!(Paused::in_turn().step(AgentEnded { success: false }), [End(Ending::CrashedInTurn)]);
}

#[test]
fn a_turn_that_ran_out_of_space_is_not_saved_even_if_it_ends_during_a_snapshot() {
    assert_eq!(Paused::in_turn().step(OutOfSpace), [End(Ending::CrashedInTurn)]);

    let mut session = Paused::in_turn();
    assert!(matches!(session.step(Checkpoint)[..], [Effect::Save(save)] if !save.base));
    assert_eq!([OutOfSpace, Settled].map(|input| session.step(input)), [[], []]);
    assert_eq!(session.step(Saved), [End(Ending::CrashedInTurn)]);
}

fn any_input() -> impl Strategy<Value = Input> {
    prop::sample::select(vec![
        Queued,
        Busy,
        Settled,
        Waiting(true),
        Waiting(false),
        Activity,
        Visited(true),
        Visited(false),
        Tick,
        Checkpoint,
        Saved,
        Saved,
        SaveFailed,
        Hibernate { force: false },
        Hibernate { force: true },
        Interrupt,
        Shutdown,
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Whatever came before, a session whose agent settles and whose store works goes to sleep, and
    /// on the way no message is delivered before the one ahead of it is saved.
    #[test]
    fn every_history_ends_in_sleep(
        has_turns: bool,
        inputs in prop::collection::vec((any_input(), 0..3u32), 0..40),
    ) {
        let mut session = Paused::idle(Rules { has_turns, ..AGENT });
        let (mut delivered, mut saving, mut asleep) = (false, None, false);
        let mut inputs = inputs.into_iter();
        for _ in 0..400 {
            let input = match inputs.next() {
                Some((Busy | Waiting(_), _)) if !has_turns => continue,
                Some((input, timeouts)) => {
                    session.now += IDLE * timeouts;
                    input
                }
                None if saving.is_some() => Saved,
                None if session.machine.is_visited => Visited(false),
                None if session.machine.in_turn() => Settled,
                None if session.machine.waiting_since.is_some() => Waiting(false),
                None => {
                    session.now = session.now.max(session.machine.deadline().expect("not stuck"));
                    Tick
                }
            };
            if let Saved | SaveFailed = input {
                let save: Option<super::Save> = saving.take();
                delivered &= !(input == Saved && save.is_some_and(|save| save.retire.is_some()));
            }
            for effect in session.step(input) {
                match effect {
                    Deliver => {
                        prop_assert!(!delivered && saving.is_none());
                        delivered = true;
                    }
                    Effect::Save(save) => {
                        prop_assert!(saving.replace(save).is_none());
                        prop_assert_eq!(save.retire.is_some(), delivered && save.base);
                    }
                    End(ending) => asleep = ending == Ending::Hibernated,
                    _ => {}
                }
            }
            if asleep {
                break;
            }
            let spins = session.machine.deadline().is_some_and(|at| at <= session.now);
            prop_assert!(!spins, "a deadline in the past: {:?}", session.machine);
        }
        prop_assert!(asleep && !delivered);
    }
}
