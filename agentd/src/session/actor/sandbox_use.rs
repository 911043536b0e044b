//! Follows what uses the sandbox beside the agent: the services, and the calls that hold an activity
//! guard.

use std::{future::pending, sync::Arc};

use agentd_types::Event;
use tokio::sync::watch;

use crate::{
    process::Sandbox,
    session::{
        handle::{ActivityGuard, SandboxHandle},
        owned::OwnedSession,
    },
};

/// A change that the actor must hear of.
pub enum SandboxUseChange {
    /// An activity guard was made or dropped.
    Guards { any_held: bool },
    /// A service has exited by itself.
    ServiceExited,
}

pub struct SandboxUse {
    /// None for the fake agent of a test, which has no sandbox.
    handle: Option<Arc<SandboxHandle>>,
    /// How many activity guards exist.
    guards: watch::Receiver<usize>,
}

impl SandboxUse {
    pub fn new(handle: Option<Arc<SandboxHandle>>) -> Self {
        let guards = handle.as_ref().map_or_else(|| watch::channel(0).1, |it| it.watch_guards());
        Self { handle, guards }
    }

    pub fn sandbox(&self) -> Option<Sandbox> {
        self.handle.as_ref().map(|handle| handle.sandbox().clone())
    }

    pub fn new_guard(&self) -> Option<ActivityGuard> {
        self.handle.clone().map(ActivityGuard::new)
    }

    /// Says whether the checkpoint under way is certain to be the last before a sleep.
    pub fn set_closing(&self, is_closing: bool) {
        if let Some(handle) = &self.handle {
            handle.set_closing(is_closing);
        }
    }

    /// Waits for the next change. This is cancel-safe.
    pub async fn changed(&mut self) -> SandboxUseChange {
        let Some(handle) = &self.handle else { return pending().await };
        tokio::select! {
            Ok(()) = self.guards.changed() => self.guards_now(),
            () = handle.wait_for_service_exit() => SandboxUseChange::ServiceExited,
        }
    }

    /// Takes a change of the guards that `changed` has not returned yet.
    pub fn take_guard_change(&mut self) -> Option<SandboxUseChange> {
        self.guards.has_changed().unwrap_or(false).then(|| self.guards_now())
    }

    /// Starts the session's services. One that fails to start stays in the summary for the next wake.
    pub async fn start_services(&self, session: &mut OwnedSession) {
        let Some(handle) = &self.handle else { return };
        for service in &session.summary().services {
            if let Err(error) = handle.start_service(service.clone()).await {
                let notice = format!("the service {} did not start again: {error}", service.id);
                session.log(Event::Notice(notice));
            }
        }
    }

    /// A service that has exited by itself is not started again at the next wake.
    pub fn forget_exited_services(&self, session: &mut OwnedSession) {
        let Some(handle) = &self.handle else { return };
        let exited = handle.take_exited_services();
        session.update_summary(|summary| {
            summary.services.retain(|service| !exited.contains(&service.id))
        });
    }

    fn guards_now(&mut self) -> SandboxUseChange {
        SandboxUseChange::Guards { any_held: *self.guards.borrow_and_update() > 0 }
    }
}
