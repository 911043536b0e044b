//! Carries out the rules that a line matches.

use std::{mem, sync::Arc};

use super::{AgentEvent, Protocol};
use crate::{
    captures,
    record::Record,
    rule::{Event, Stream},
    template::{Scope, Template},
};

/// The most approvals that can be open at once. Any more are cancelled.
const MAX_DIALOGS: usize = 256;
/// The most that is remembered of one approval: its id, and the line that cancels it.
const MAX_DIALOG_BYTES: usize = 64 * 1024;
/// The most text in all open approvals, since one gRPC message describes a session with them.
const MAX_SHOWN_BYTES: usize = 8 * 1024 * 1024;

/// An approval that the agent waits for.
#[derive(Debug)]
pub(super) struct Dialog {
    id: String,
    cancel: String,
    allow: Option<String>,
    shown_bytes: usize,
}

impl Protocol {
    pub(super) fn apply_rules(&mut self, stream: Stream, record: &Record) {
        let profile = Arc::clone(&self.profile);
        for rule in profile.rules.values().filter(|rule| rule.matches(stream, record)) {
            for (name, template) in &rule.capture {
                let value = self.fill(template, record);
                captures::store(&mut self.captures, name, value, &self.home);
            }
            for name in &rule.forget {
                self.captures.remove(name);
            }
            if let Some(event) = &rule.emit {
                self.emit(event, record);
            }
            if let Some(template) = &rule.send
                && self.converses()
            {
                let line = self.render(template, "", Some(record));
                self.write(line);
            }
            if rule.handshake {
                self.handshake.request();
            }
        }
    }

    fn fill(&self, template: &Template, record: &Record) -> String {
        template.text(&Scope { record: Some(record), ..self.scope() })
    }

    fn emit(&mut self, event: &Event, record: &Record) {
        let fill = |template| self.fill(template, record);
        match event {
            Event::Request => self.open_requests += 1,
            Event::Response => self.open_requests = self.open_requests.saturating_sub(1),
            Event::TurnStarted => self.in_turn = true,
            Event::TurnEnded => self.in_turn = false,
            Event::Text(text) => self.actions.push(AgentEvent::Text(fill(text))),
            Event::Answer(text) => self.actions.push(AgentEvent::Answer(fill(text))),
            Event::Error(text) => self.actions.push(AgentEvent::Error(fill(text))),
            Event::ToolCall { name, arguments } => self
                .actions
                .push(AgentEvent::ToolCall { name: fill(name), arguments: fill(arguments) }),
            Event::Approval { id, title, detail, cancel, allow } => {
                let (id, title, detail) = (fill(id), fill(title), fill(detail));
                let cancel = self.render(cancel, "", Some(record));
                let allow = allow.as_ref().map(|allow| self.render(allow, "", Some(record)));
                let shown_bytes = id.len() + title.len() + detail.len();
                self.open_dialog(Dialog { id, cancel, allow, shown_bytes }, title, detail);
            }
            Event::ApprovalClosed(id) => {
                let id = fill(id);
                if let Some(index) = self.dialogs.iter().position(|dialog| dialog.id == id) {
                    self.dialogs.remove(index);
                    self.actions.push(AgentEvent::ApprovalClosed { id });
                }
            }
        }
    }

    fn open_dialog(&mut self, dialog: Dialog, title: String, detail: String) {
        if self.dialogs.iter().any(|open| open.id == dialog.id) {
            return;
        }
        let size = dialog.id.len() + dialog.cancel.len();
        let shown: usize = self.dialogs.iter().chain([&dialog]).map(|it| it.shown_bytes).sum();
        if self.dialogs.len() < MAX_DIALOGS && size <= MAX_DIALOG_BYTES && shown <= MAX_SHOWN_BYTES
        {
            self.actions.push(AgentEvent::Approval { id: dialog.id.clone(), title, detail });
            self.dialogs.push(dialog);
        } else if self.converses() {
            self.actions.push(AgentEvent::Write(dialog.cancel.into()));
        }
    }

    /// Answers an approval. None if it is not open, or the profile has no way to allow it.
    pub fn answer(&mut self, id: &str, allow: bool) -> Option<Vec<AgentEvent>> {
        let at =
            self.dialogs.iter().position(|dialog| dialog.id == id).filter(|_| self.converses())?;
        let dialog = &self.dialogs[at];
        let line = if allow { dialog.allow.clone()? } else { dialog.cancel.clone() };
        let Dialog { id, .. } = self.dialogs.remove(at);
        self.write(line);
        self.actions.push(AgentEvent::ApprovalClosed { id });
        Some(self.finish())
    }

    pub(super) fn cancel_dialogs(&mut self) {
        for Dialog { id, cancel, .. } in mem::take(&mut self.dialogs) {
            self.write(cancel);
            self.actions.push(AgentEvent::ApprovalClosed { id });
        }
    }

    pub(super) fn close_dialogs(&mut self) {
        let closed =
            self.dialogs.drain(..).map(|Dialog { id, .. }| AgentEvent::ApprovalClosed { id });
        self.actions.extend(closed);
    }
}
