//! Converts filters, inspections and the entries of a watch.

use agentd_proto::v1::{self, WatchKind};
use agentd_types::{ApiError, Result, State};

use super::inbound::name;
use crate::{
    process::ProcessInfo,
    session::{Filter, Inspection, Sighting},
};

pub fn filter(asked: Option<v1::SessionFilter>) -> Result<Filter> {
    let v1::SessionFilter { mut states, labels, label_keys, agent, user, prefix } =
        asked.unwrap_or_default();
    states.sort_unstable();
    states.dedup();
    let filter = Filter {
        states: states.into_iter().map(state).collect::<Result<_>>()?,
        labels,
        label_keys,
        agent: name("the agent", agent)?,
        user: name("the user", user)?,
        prefix: name("the prefix", prefix)?.unwrap_or_default(),
    };
    filter.check().map(|()| filter)
}

fn state(number: i32) -> Result<State> {
    Ok(match v1::State::try_from(number).unwrap_or_default() {
        v1::State::Starting => State::Starting,
        v1::State::Busy => State::Busy,
        v1::State::Waiting => State::Waiting,
        v1::State::Idle => State::Idle,
        v1::State::Hibernating => State::Hibernating,
        v1::State::Hibernated => State::Hibernated,
        v1::State::Waking => State::Waking,
        v1::State::Exited => State::Exited,
        v1::State::Failed => State::Failed,
        v1::State::Unspecified => {
            let message = format!("there is no state {number}");
            return Err(ApiError::invalid(message, "Use a value of agentd.v1.State."));
        }
    })
}

impl From<Inspection> for v1::InspectSessionResponse {
    fn from(inspection: Inspection) -> Self {
        let Inspection { status, processes, omitted_processes, sampled_at, incomplete } =
            inspection;
        let queued = status.queued.iter().map(|message| v1::QueuedMessage {
            message_id: message.id.to_string(),
            text: message.start.clone(),
            bytes: message.length as u64,
        });
        Self {
            awake_for: status.awake_for.unwrap_or_default().to_owned(),
            sleeps_at: status.sleeps_at.map(Into::into),
            unsaved_since: status.unsaved_since.map(Into::into),
            processes: processes.into_iter().map(Into::into).collect(),
            omitted_processes: omitted_processes as u32,
            queued_messages: queued.collect(),
            last_checkpoint: status.last_checkpoint.as_deref().cloned().map(Into::into),
            sampled_at: Some(sampled_at.into()),
            incomplete: incomplete.map(super::outbound::failure),
            session: Some(status.into()),
        }
    }
}

impl From<ProcessInfo> for v1::SessionProcess {
    fn from(
        ProcessInfo { pid, parent, command, cpu_time, resident_bytes, started_at }: ProcessInfo,
    ) -> Self {
        Self {
            pid,
            parent_pid: parent,
            command,
            cpu_time: cpu_time.try_into().ok(),
            resident_bytes,
            started_at: Some(started_at.into()),
        }
    }
}

impl From<Sighting> for v1::WatchSessionsResponse {
    fn from(sighting: Sighting) -> Self {
        let (kind, status) = match sighting {
            Sighting::Present(status) => (WatchKind::Present, Some(status)),
            Sighting::Synced => (WatchKind::Synced, None),
            Sighting::Changed(status) => (WatchKind::Changed, Some(status)),
            Sighting::Unmatched(status) => (WatchKind::Unmatched, Some(status)),
            Sighting::Destroyed(status) => (WatchKind::Destroyed, Some(status)),
            Sighting::Lost(status) => (WatchKind::Lost, Some(status)),
            Sighting::Missed => (WatchKind::Missed, None),
        };
        Self { kind: kind.into(), session: status.map(Into::into) }
    }
}
