//! What runs in the sandbox beside the agent: the calls that visit it, and its services.

use agentd_types::Event;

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

    /// Before any checkpoint can freeze the spawner. One that fails stays listed for the next wake.
    pub(super) async fn start_services(&mut self) {
        for order in self.tenure.summary().services {
            let id = order.id.clone();
            if let Err(failure) = self.live.start_service(order).await {
                let notice = format!("the service {id} did not start again: {failure}");
                self.tenure.log.push(Event::Notice(notice));
            }
        }
    }

    pub(super) fn count_visits(&mut self) {
        self.inputs.push_back(Input::Visited(*self.visits.borrow_and_update() > 0));
    }
}
