use std::time::Duration;

use agentd_types::{SessionState, TurnCause, TurnOutcome};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::Instant;

use super::{Effect::*, Input::*, *};

const IDLE: Duration = Duration::from_secs(900);
const AGENT: MachineConfig = MachineConfig {
    is_interactive: true,
    has_turns: true,
    is_stored: true,
    is_workspace_shared: false,
    saves_steps: false,
    drain_time: None,
    idle_timeout: IDLE,
    approval_timeout: IDLE.saturating_mul(4),
    launch_state: SessionState::Waking,
    has_resume_checkpoint: true,
    queued: 0,
    is_redelivery: false,
};
const QUEUED: Input = MessageWritten { accepted: true };
const DONE: Option<TurnOutcome> = Some(TurnOutcome::Done);
const INTERRUPTED: Option<TurnOutcome> = Some(TurnOutcome::Interrupted);

/// A machine on a clock that only the test moves.
struct TestMachine {
    machine: StateMachine,
    now: Instant,
}

impl TestMachine {
    fn launching(config: MachineConfig) -> Self {
        let now = Instant::now();
        Self { machine: StateMachine::new(config, now), now }
    }

    fn idle(config: MachineConfig) -> Self {
        let mut session = Self::launching(config);
        assert_eq!(session.step(AgentReady), []);
        session
    }

    fn in_turn() -> Self {
        let mut session = Self::idle(AGENT);
        assert_eq!(session.step(QUEUED), [Deliver]);
        session.step(AgentBusy);
        session
    }

    fn step(&mut self, input: Input) -> Vec<Effect> {
        self.machine.step(input, self.now)
    }

    fn at_deadline(&mut self) -> Vec<Effect> {
        self.now = self.now.max(self.machine.deadline().expect("a deadline"));
        self.step(Tick)
    }
}

fn checkpoint(reason: Reason, acknowledge: Option<TurnOutcome>) -> Effect {
    Checkpoint { reason, acknowledge }
}

#[test]
fn a_checkpoint_comes_before_the_first_message_and_after_each_turn() {
    let config = MachineConfig { has_resume_checkpoint: false, queued: 2, ..AGENT };
    let mut session = TestMachine::launching(config);
    assert_eq!(session.step(AgentReady), [checkpoint(Reason::Initial, None)]);
    assert_eq!(session.step(CheckpointSaved), [Deliver]);
    assert_eq!(session.step(AgentSettled), [checkpoint(Reason::TurnEnd, DONE)]);
    assert_eq!(session.step(CheckpointSaved), [Deliver]);
}

#[test]
fn an_idle_session_sleeps_only_once_its_checkpoint_is_durable() {
    let mut session = TestMachine::idle(AGENT);
    assert_eq!(session.machine.deadline(), Some(session.now + IDLE));
    assert_eq!(session.at_deadline(), [checkpoint(Reason::Sleep, None)]);
    assert_eq!(session.step(CheckpointFailed), []);
    assert_eq!(session.machine.state(), SessionState::Idle);
    assert_eq!(session.at_deadline(), [checkpoint(Reason::Sleep, None)]);
    assert_eq!(session.step(CheckpointSaved), [End(RunEnd::Hibernated)]);
}

#[test]
fn a_failed_checkpoint_is_tried_again_after_longer_and_longer_delays() {
    let mut session = TestMachine::in_turn();
    session.step(AgentSettled);
    for seconds in [1, 2, 4, 8, 16, 30, 30] {
        session.step(CheckpointFailed);
        assert_eq!(session.machine.deadline(), Some(session.now + Duration::from_secs(seconds)));
        assert_eq!(session.at_deadline(), [checkpoint(Reason::TurnEnd, DONE)]);
    }
}

#[test]
fn busy_is_not_idle() {
    let mut session = TestMachine::in_turn();
    session.now += IDLE * 100;
    assert_eq!(session.step(Tick), []);
    assert_eq!(session.step(Hibernate { force: false }), [RefuseHibernation]);
    assert_eq!(session.machine.state(), SessionState::Busy);
}

#[test]
fn a_message_during_the_last_checkpoint_keeps_the_session_awake() {
    let mut session = TestMachine::idle(AGENT);
    session.at_deadline();
    assert_eq!(session.step(QUEUED), []);
    assert_eq!(session.step(CheckpointSaved), [Deliver]);
}

#[test]
fn a_message_that_is_still_being_written_keeps_the_session_awake() {
    for accepted in [true, false] {
        let mut session = TestMachine::idle(AGENT);
        session.at_deadline();
        session.step(MessageWriteStarted);
        assert_eq!(session.step(CheckpointSaved), []);
        let next = if accepted { Deliver } else { checkpoint(Reason::Sleep, None) };
        assert_eq!(session.step(MessageWritten { accepted }), [next]);
    }
}

#[test]
fn a_second_delivery_is_counted_before_it_happens() {
    let config = MachineConfig { queued: 2, is_redelivery: true, ..AGENT };
    let mut session = TestMachine::launching(config);
    assert_eq!(session.step(AgentReady), [CountRedelivery]);
    assert_eq!(session.step(Interrupt), []);
    assert_eq!(session.step(RedeliveryCounted), [Deliver, CancelTurn(TurnCause::Interrupt)]);
    session.step(AgentSettled);
    assert_eq!(session.step(CheckpointSaved), [Deliver]);
}

#[test]
fn a_guard_keeps_the_session_awake_and_its_edits_are_saved_before_the_next_message() {
    let mut session = TestMachine::idle(AGENT);
    session.step(GuardsChanged { any_held: true });
    assert_eq!(session.step(Hibernate { force: false }), [RefuseHibernation]);
    assert_eq!(session.at_deadline(), [checkpoint(Reason::Edits, None)]);
    session.step(CheckpointSaved);
    assert_eq!(session.machine.deadline(), None);
    session.step(GuardsChanged { any_held: false });
    assert!(session.machine.unsaved_since().is_some());
    assert_eq!(session.step(QUEUED), [checkpoint(Reason::Edits, None)]);
    assert_eq!(session.step(CheckpointSaved), [Deliver]);
}

#[test]
fn edits_during_the_last_checkpoint_call_for_another() {
    let mut session = TestMachine::idle(AGENT);
    session.at_deadline();
    session.step(GuardsChanged { any_held: true });
    session.step(GuardsChanged { any_held: false });
    session.step(Shutdown);
    assert_eq!(session.step(CheckpointSaved), [checkpoint(Reason::Sleep, None)]);
    assert_eq!(session.step(CheckpointSaved), [End(RunEnd::Hibernated)]);
}

#[test]
fn force_keeps_the_work_of_a_turn_that_will_not_end() {
    let mut session = TestMachine::in_turn();
    assert_eq!(session.step(Hibernate { force: true }), [CancelTurn(TurnCause::Hibernate)]);
    assert_eq!(session.at_deadline(), [checkpoint(Reason::Sleep, INTERRUPTED)]);
    assert_eq!(session.step(CheckpointSaved), [End(RunEnd::Hibernated)]);
}

#[test]
fn an_approval_left_open_is_cancelled_for_sleep() {
    let mut session = TestMachine::in_turn();
    session.step(ApprovalsChanged { any_open: true });
    assert_eq!(session.machine.deadline(), Some(session.now + AGENT.approval_timeout));
    assert_eq!(session.at_deadline(), [CancelTurn(TurnCause::Timeout)]);
    session.step(ApprovalsChanged { any_open: false });
    assert_eq!(session.step(AgentSettled), [checkpoint(Reason::Sleep, INTERRUPTED)]);
}

#[test]
fn stop_escalates() {
    let mut session = TestMachine::in_turn();
    assert_eq!(session.step(Stop), [CancelTurn(TurnCause::Stop)]);
    assert_eq!([(); 3].map(|()| session.at_deadline()), [[Terminate], [Terminate], [Kill]]);
    let end = RunEnd::Exited { crashed: false, acknowledge: INTERRUPTED };
    assert_eq!(session.step(AgentExited { success: false }), [End(end)]);
}

#[test]
fn a_crash_in_a_turn_leaves_its_message_pending() {
    let effects = TestMachine::in_turn().step(AgentExited { success: false });
    assert_eq!(effects, [End(RunEnd::CrashedInTurn)]);
}

#[test]
fn a_turn_that_ran_out_of_space_is_not_saved_even_if_it_ends_during_a_manual_checkpoint() {
    assert_eq!(TestMachine::in_turn().step(Input::OutOfSpace), [End(RunEnd::OutOfSpace)]);

    let mut session = TestMachine::in_turn();
    let in_turn = Reason::Manual { label: None, in_turn: true };
    assert!(!in_turn.is_resumable());
    assert_eq!(session.step(CheckpointRequested { label: None }), [checkpoint(in_turn, None)]);
    assert_eq!([Input::OutOfSpace, AgentSettled].map(|input| session.step(input)), [[], []]);
    assert_eq!(session.step(CheckpointSaved), [End(RunEnd::OutOfSpace)]);
}

const DRAIN_TIME: Duration = Duration::from_secs(10);

fn in_turn_with_steps() -> TestMachine {
    let mut session = TestMachine::idle(MachineConfig {
        saves_steps: true,
        drain_time: Some(DRAIN_TIME),
        ..AGENT
    });
    assert_eq!(session.step(QUEUED), [Deliver]);
    session
}

#[test]
fn tool_calls_are_held_until_the_step_before_them_is_durable() {
    let mut session = in_turn_with_steps();
    assert!(!session.machine.holds_tool_calls());
    assert_eq!(session.step(StepEnded), [checkpoint(Reason::ToolCall, None)]);
    assert_eq!(session.step(CheckpointFailed), []);
    assert!(session.machine.holds_tool_calls());
    assert_eq!(session.at_deadline(), [checkpoint(Reason::ToolCall, None)]);
    assert!(session.machine.holds_tool_calls());
    assert_eq!(session.step(CheckpointSaved), []);
    assert!(!session.machine.holds_tool_calls());
}

#[test]
fn a_drain_saves_the_running_step_and_keeps_the_message() {
    let mut session = in_turn_with_steps();
    session.step(ToolStarted);
    assert_eq!(session.step(Shutdown), []);
    assert_eq!(session.machine.deadline(), Some(session.now + DRAIN_TIME));
    assert_eq!(session.step(StepEnded), [checkpoint(Reason::ToolCall, None)]);
    assert_eq!(session.step(CheckpointSaved), [checkpoint(Reason::Suspend, None)]);
    assert!(session.machine.holds_tool_calls());
    assert_eq!(session.step(CheckpointSaved), [End(RunEnd::Hibernated)]);
}

#[test]
fn an_interrupt_during_a_drain_still_ends_the_turn() {
    let mut session = in_turn_with_steps();
    session.step(ToolStarted);
    session.step(Shutdown);
    assert_eq!(session.step(Interrupt), [CancelTurn(TurnCause::Interrupt)]);
    assert_eq!(session.step(AgentSettled), [checkpoint(Reason::Sleep, INTERRUPTED)]);
}

fn any_input() -> impl Strategy<Value = Input> {
    prop::sample::select(vec![
        MessageWriteStarted,
        QUEUED,
        MessageWritten { accepted: false },
        AgentBusy,
        AgentSettled,
        ToolStarted,
        StepEnded,
        ApprovalsChanged { any_open: true },
        ApprovalsChanged { any_open: false },
        Activity,
        GuardsChanged { any_held: true },
        GuardsChanged { any_held: false },
        Tick,
        CheckpointRequested { label: None },
        CheckpointSaved,
        CheckpointSaved,
        CheckpointFailed,
        Hibernate { force: false },
        Hibernate { force: true },
        Interrupt,
        Shutdown,
    ])
}

/// What the machine is waiting to hear of, as its inputs and effects show it.
#[derive(Default)]
struct Outstanding {
    /// The running checkpoint, and whether it acknowledges a message.
    checkpoint: Option<bool>,
    redelivery: bool,
    message_write: bool,
    guard: bool,
    turn: bool,
    approval: bool,
}

impl Outstanding {
    fn note(&mut self, input: &Input) {
        match *input {
            CheckpointSaved | CheckpointFailed => self.checkpoint = None,
            RedeliveryCounted => self.redelivery = false,
            MessageWriteStarted => self.message_write = true,
            MessageWritten { .. } => self.message_write = false,
            GuardsChanged { any_held } => self.guard = any_held,
            AgentBusy => self.turn = true,
            AgentSettled => self.turn = false,
            ApprovalsChanged { any_open } => self.approval = any_open,
            _ => {}
        }
    }

    /// The input that ends one of them well.
    fn answer(&self) -> Option<Input> {
        let answers = [
            (self.checkpoint.is_some(), CheckpointSaved),
            (self.redelivery, RedeliveryCounted),
            (self.message_write, QUEUED),
            (self.guard, GuardsChanged { any_held: false }),
            (self.turn, AgentSettled),
            (self.approval, ApprovalsChanged { any_open: false }),
        ];
        answers.into_iter().find_map(|(is_outstanding, input)| is_outstanding.then_some(input))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Whatever came before, a session whose agent settles and whose store works goes to sleep. On
    /// the way, no message is delivered before the one ahead of it has been acknowledged.
    #[test]
    fn every_history_ends_in_sleep(
        has_turns: bool,
        saves_steps: bool,
        is_redelivery: bool,
        inputs in prop::collection::vec((any_input(), 0..3u32), 0..40),
    ) {
        let queued = usize::from(is_redelivery);
        let saves_steps = saves_steps && has_turns;
        let drain_time = saves_steps.then_some(DRAIN_TIME);
        let config = MachineConfig { has_turns, saves_steps, drain_time, is_redelivery, queued, ..AGENT };
        let mut is_suspended = false;
        let mut session = TestMachine::launching(config);
        let mut outstanding = Outstanding::default();
        let mut is_delivered = false;
        let mut is_asleep = false;
        let mut inputs = [(AgentReady, 0)].into_iter().chain(inputs);
        for _ in 0..400 {
            let input = match inputs.next() {
                Some((AgentBusy | ApprovalsChanged { .. }, _)) if !has_turns => continue,
                Some((input, timeouts)) => {
                    session.now += IDLE * timeouts;
                    input
                }
                None => outstanding.answer().unwrap_or_else(|| {
                    session.now = session.now.max(session.machine.deadline().expect("not stuck"));
                    Tick
                }),
            };
            if input == CheckpointSaved && outstanding.checkpoint == Some(true) {
                is_delivered = false;
            }
            outstanding.note(&input);
            for effect in session.step(input) {
                match effect {
                    CountRedelivery => outstanding.redelivery = true,
                    Deliver => {
                        prop_assert!(!is_delivered && outstanding.checkpoint.is_none());
                        prop_assert!(!outstanding.redelivery);
                        is_delivered = true;
                        outstanding.turn = true;
                    }
                    Checkpoint { reason, acknowledge } => {
                        let earlier = outstanding.checkpoint.replace(acknowledge.is_some());
                        prop_assert!(earlier.is_none());
                        is_suspended = reason == Reason::Suspend;
                        let ends_turn = reason.is_resumable() && !reason.is_part_of_turn();
                        prop_assert_eq!(acknowledge.is_some(), is_delivered && ends_turn);
                    }
                    End(end) => is_asleep = end == RunEnd::Hibernated,
                    _ => {}
                }
            }
            if is_asleep {
                break;
            }
            let spins = session.machine.deadline().is_some_and(|deadline| deadline <= session.now);
            prop_assert!(!spins, "a deadline in the past: {:?}", session.machine);
        }
        prop_assert!(is_asleep && (!is_delivered || is_suspended));
    }
}
