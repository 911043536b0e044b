//! Converts the daemon's own types to the API's.

use std::{os::unix::ffi::OsStringExt, path::PathBuf, sync::Arc};

use agentd_checkpoint::{Change, ChangeKind};
use agentd_proto::v1::{self, event::Kind};
use agentd_sandbox::ConfinementReport;
use agentd_types::{
    ApiError, Approval, Event, LogEntry, Mode, SessionState, TurnOutcome, TurnResult,
};
use bytes::Bytes;

use crate::session::{CheckpointInfo, Receipt, Status};

impl From<Status> for v1::Session {
    fn from(Status { reference, summary, owner, pending, last_seq, agent, .. }: Status) -> Self {
        let summary = Arc::unwrap_or_clone(summary);
        Self {
            r#ref: reference.to_string(),
            state: self::state(summary.state).into(),
            mode: mode(summary.mode).into(),
            agent: summary.agent,
            workspace: path(summary.workspace.path),
            owner: owner.unwrap_or_default(),
            pending_messages: pending as u32,
            created_at: Some(summary.created_at.into()),
            last_activity_at: Some(summary.last_activity_at.into()),
            pid: agent.pid,
            exit_code: summary.exit_code,
            confinement: summary.confinement.map(report),
            last_failure: summary.last_failure.map(failure),
            variables: summary.variables,
            ambient_variables: summary.ambient_variables,
            user: summary.user.unwrap_or_default(),
            last_seq: last_seq.0,
            state_since: Some(summary.state_since.unwrap_or(summary.last_activity_at).into()),
            labels: summary.labels,
            speaks_protocol: summary.speaks_protocol,
            sandbox: summary.container.map(|container| v1::Sandbox {
                provider: container.provider,
                preset: container.preset,
                environment: container.environment.unwrap_or_default(),
            }),
            approvals: agent.approvals.iter().cloned().map(approval).collect(),
            terminal: summary.terminal.map(|size| v1::TerminalSize {
                columns: size.columns.into(),
                rows: size.rows.into(),
            }),
        }
    }
}

pub fn mode(mode: Mode) -> v1::Mode {
    match mode {
        Mode::Print => v1::Mode::Print,
        Mode::Json => v1::Mode::Json,
        Mode::Rpc => v1::Mode::Rpc,
    }
}

pub fn approval(Approval { id, title, detail }: Approval) -> v1::Approval {
    v1::Approval { id, title, detail }
}

pub fn state(state: SessionState) -> v1::State {
    match state {
        SessionState::Starting => v1::State::Starting,
        SessionState::Busy => v1::State::Busy,
        SessionState::Waiting => v1::State::Waiting,
        SessionState::Idle => v1::State::Idle,
        SessionState::Hibernating => v1::State::Hibernating,
        SessionState::Hibernated => v1::State::Hibernated,
        SessionState::Waking => v1::State::Waking,
        SessionState::Exited => v1::State::Exited,
        SessionState::Failed => v1::State::Failed,
    }
}

pub fn report(report: ConfinementReport) -> v1::ConfinementReport {
    let guarantees = report.guarantees.into_iter().map(|guarantee| {
        let status = match guarantee.status {
            agentd_sandbox::Enforcement::Enforced => v1::Enforcement::Enforced,
            agentd_sandbox::Enforcement::Partial => v1::Enforcement::Partial,
            _ => v1::Enforcement::Unavailable,
        };
        let name = guarantee.name;
        let reason = guarantee.reason;
        let fix = guarantee.fix;
        v1::Guarantee { name, status: status.into(), reason, fix }
    });
    let tier = report.tier.to_string();
    let landlock_abi = report.landlock_abi;
    v1::ConfinementReport { tier, landlock_abi, guarantees: guarantees.collect() }
}

pub fn failure(ApiError { code, message, fix }: ApiError) -> v1::Failure {
    v1::Failure { code: code.to_string(), message, fix }
}

impl From<CheckpointInfo> for v1::Checkpoint {
    fn from(
        CheckpointInfo { checkpoint, uploaded_bytes, duration, frozen, skipped }: CheckpointInfo,
    ) -> Self {
        Self {
            id: checkpoint.id.to_string(),
            created_at: Some(checkpoint.created_at.into()),
            label: checkpoint.label.unwrap_or_default(),
            files: checkpoint.files,
            bytes: checkpoint.bytes,
            uploaded_bytes,
            duration: duration.try_into().ok(),
            frozen: frozen.try_into().ok(),
            skipped: skipped.into_iter().map(path).collect(),
        }
    }
}

pub fn change(change: Change) -> v1::Change {
    let kind = match change.kind {
        ChangeKind::Added => v1::ChangeKind::Added,
        ChangeKind::Removed => v1::ChangeKind::Removed,
        ChangeKind::Metadata => v1::ChangeKind::Metadata,
        _ => v1::ChangeKind::Modified,
    };
    v1::Change {
        path: path(change.path),
        kind: kind.into(),
        directory: change.is_directory,
        size: change.size,
    }
}

impl From<Receipt> for v1::SendMessageResponse {
    fn from(Receipt { id, result, wake_failure }: Receipt) -> Self {
        let v1::MessageRetired { outcome, answer, error, .. } =
            result.map(message_retired).unwrap_or_default();
        let wake_failure = wake_failure.map(failure);
        Self { message_id: id.to_string(), outcome, answer, error, wake_failure }
    }
}

pub fn message_retired(
    TurnResult { id, outcome, answer, error }: TurnResult,
) -> v1::MessageRetired {
    let outcome = match outcome {
        TurnOutcome::Done => v1::Outcome::Done,
        TurnOutcome::Interrupted => v1::Outcome::Interrupted,
        TurnOutcome::Failed => v1::Outcome::Failed,
    };
    v1::MessageRetired { message_id: id.to_string(), outcome: outcome.into(), answer, error }
}

pub fn event(LogEntry { seq, time, event }: LogEntry) -> v1::Event {
    let without_kind = v1::Event { seq: seq.0, time: Some(time.into()), kind: None };
    let kind = match event {
        Event::Stdout(bytes) => Kind::Stdout(bytes),
        Event::Stderr(bytes) => Kind::Stderr(bytes),
        Event::State(state) => Kind::State(self::state(state).into()),
        Event::Exited { exit_code, signal, cause, last_stderr } => {
            Kind::Exited(v1::Exited { exit_code, signal, cause, last_stderr })
        }
        Event::MessageAccepted { id, text } => {
            Kind::MessageAccepted(v1::MessageAccepted { message_id: id.to_string(), text })
        }
        Event::MessageDelivered { id, delivery } => {
            Kind::MessageDelivered(v1::MessageDelivered { message_id: id.to_string(), delivery })
        }
        Event::MessageRetired(retired) => Kind::MessageRetired(message_retired(retired)),
        Event::Text(text) => Kind::Text(text),
        Event::ToolCall { name, arguments } => Kind::ToolCall(v1::ToolCall { name, arguments }),
        Event::Approval(approval) => Kind::Approval(self::approval(approval)),
        Event::Checkpoint(id) => Kind::Checkpoint(id.to_string()),
        Event::Error(failure) => Kind::Error(self::failure(failure)),
        Event::Notice(text) => Kind::Notice(text),
        Event::Recovered { last_saved } => {
            Kind::Recovered(v1::Recovered { last_saved: last_saved.0 })
        }
        Event::HostRefused { host, port, reason } => {
            Kind::HostRefused(v1::HostRefused { host, port: port.into(), reason })
        }
        Event::Rewind { to } => Kind::Rewind(to.0),
        Event::Unknown(_) => return without_kind,
        Event::Gap { after } => Kind::Gap(after.0),
    };
    v1::Event { kind: Some(kind), ..without_kind }
}

fn path(path: PathBuf) -> Bytes {
    path.into_os_string().into_vec().into()
}
