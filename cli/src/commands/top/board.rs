//! All that is on the screen: the sessions, the selection and the panes.

use std::{cmp::Reverse, collections::HashMap, mem, ops::Range};

use agentd_client::v1::{InspectSessionResponse, Session, State};

use super::{action::Note, panes::Panes, usage::Usage};
use crate::output::name;

/// What the feeds report.
pub enum Update {
    /// Every session, or why they cannot be listed.
    Listed(Result<Vec<Session>, String>),
    Changed(Box<Session>),
    Destroyed(String),
    Sampled(Box<InspectSessionResponse>),
    /// Whether the daemon answers, and if not, why.
    Pulse(Result<(), String>),
}

/// Which part has the screen to itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Zoom {
    #[default]
    None,
    Output,
    Files,
    Git,
}

#[derive(Default)]
pub struct Board {
    pub sessions: HashMap<String, Session>,
    pub usage: HashMap<String, Usage>,
    /// The references that the filter selects, in the table's order.
    pub order: Vec<String>,
    /// The selected place in `order`.
    pub cursor: usize,
    /// The places in `order` that the table last showed.
    pub visible: Range<usize>,
    pub filter: String,
    pub is_typing: bool,
    pub zoom: Zoom,
    /// How many lines the zoomed pane is scrolled from where it starts.
    pub scroll: usize,
    pub panes: Panes,
    pub note: Option<Note>,
    /// Why the daemon does not answer.
    pub outage: Option<String>,
    /// How the last listing went, once there has been one.
    pub listing: Option<Result<(), String>>,
    pub needs_arranging: bool,
}

impl Board {
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Listed(listed) => {
                // The first session to be heard of was not the operator's choice.
                if self.listing.is_none() && self.cursor == 0 {
                    self.order.clear();
                }
                self.listing = Some(listed.map(|sessions| {
                    self.sessions = sessions.into_iter().map(|it| (it.r#ref.clone(), it)).collect();
                }));
            }
            Update::Changed(session) => drop(self.sessions.insert(session.r#ref.clone(), *session)),
            Update::Destroyed(reference) => drop(self.sessions.remove(&reference)),
            Update::Sampled(sample) => return self.add_sample(&sample),
            Update::Pulse(pulse) => return self.outage = pulse.err(),
        }
        self.needs_arranging = true;
    }

    /// The state is left to the watch, which a sample may be older than.
    fn add_sample(&mut self, sample: &InspectSessionResponse) {
        let Some(seen) = &sample.session else { return };
        if let Some(session) = self.sessions.get_mut(&seen.r#ref).filter(|it| is_awake(it)) {
            session.terminal = seen.terminal;
            self.usage.entry(seen.r#ref.clone()).or_default().add(sample);
        }
    }

    /// Puts the awake sessions first, then the newest. The selection stays on its session.
    pub fn arrange(&mut self) {
        if !mem::take(&mut self.needs_arranging) {
            return;
        }
        self.usage.retain(|reference, _| self.sessions.get(reference).is_some_and(is_awake));
        let mut shown: Vec<_> = self.sessions.values().filter(|it| self.selects(it)).collect();
        shown.sort_unstable_by_key(|session| {
            let created = session.created_at.map(|time| (time.seconds, time.nanos));
            (!is_awake(session), Reverse(created), &session.r#ref)
        });
        let selected = self.order.get(self.cursor);
        let place = shown.iter().position(|session| Some(&session.r#ref) == selected);
        self.cursor = place.unwrap_or(self.cursor).min(shown.len().saturating_sub(1));
        self.order = shown.into_iter().map(|session| session.r#ref.clone()).collect();
    }

    fn selects(&self, session: &Session) -> bool {
        let state = name(session.state().as_str_name());
        let workspace = String::from_utf8_lossy(&session.workspace);
        [&*session.r#ref, &state, &session.agent, &session.user, &workspace]
            .iter()
            .any(|text| text.contains(&self.filter))
    }

    pub fn selected(&self) -> Option<&Session> {
        self.sessions.get(self.order.get(self.cursor)?)
    }

    pub fn move_cursor(&mut self, rows: isize) {
        let last = self.order.len().saturating_sub(1);
        self.cursor = self.cursor.saturating_add_signed(rows).min(last);
    }

    /// The sessions whose use of the machine is worth measuring.
    pub fn visible_and_running(&self) -> Vec<String> {
        let visible = self.order.get(self.visible.clone()).unwrap_or_default().iter();
        visible.filter(|it| self.sessions.get(*it).is_some_and(is_awake)).cloned().collect()
    }
}

pub fn is_awake(session: &Session) -> bool {
    !matches!(session.state(), State::Hibernated | State::Exited | State::Failed)
}
