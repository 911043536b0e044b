//! Lets calls into the sandbox once its agent is up.

use super::Run;
use crate::session::{Visit, machine::Input};

impl Run<'_> {
    /// Not before the handshake, because a wake that fails there discards its files.
    pub(super) fn admit_visits(&mut self) {
        if !self.is_ready || self.finish.is_some() || self.early_visits.is_empty() {
            return;
        }
        self.inputs.push_back(Input::Visited(true));
        self.tenure.touch();
        for reply in self.early_visits.drain(..) {
            reply.send(Ok(Visit::begin(&self.live)));
        }
    }

    pub(super) fn count_visits(&mut self) {
        self.inputs.push_back(Input::Visited(*self.visits.borrow_and_update() > 0));
    }
}
