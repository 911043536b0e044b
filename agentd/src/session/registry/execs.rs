//! Ties commands to their session: a foreground one keeps it awake, and a service outlasts its sleep.

use std::{sync::Arc, time::SystemTime};

use agentd_types::{ApiError, ExecSpec, Result, SessionRef};

use super::Registry;
use crate::{
    detached::detached,
    exec::{self, Exec, ExecInfo},
    session::{
        Command, Variables, Visit,
        error::Error,
        journal::record::{Summary, to_json},
    },
};

/// Every record of the journal repeats a session's services, so they are few and small.
const MAX_SERVICES: usize = 16;
const MAX_SERVICE_BYTES: usize = 32 << 10;

impl Registry {
    /// `first_try` is when an earlier request for the same command may have come.
    pub async fn start_exec(
        &self,
        reference: &SessionRef,
        order: ExecSpec,
        variables: Variables,
        first_try: Option<SystemTime>,
    ) -> Result<Arc<Exec>> {
        if order.background {
            let size = to_json(&order).len();
            ApiError::check_limit("the stored size of a service", size, MAX_SERVICE_BYTES)?;
        }
        let visit = self.visit(reference, variables).await?;
        // A service is started again in any case.
        if !order.background
            && first_try.is_some_and(|sent| sent < visit.knows_since)
            && visit.execs.get(&order.id).is_err()
        {
            return Err(Error::MayHaveRun.into());
        }
        let (registry, reference) = (self.clone(), reference.clone());
        // A caller who gives up must leave no process unlisted.
        detached(async move {
            if order.background {
                return registry.start_service(&reference, order, visit).await;
            }
            let live = Arc::clone(&visit);
            live.execs.start(order, &live.site(), move |_| drop(visit)).await
        })
        .await
    }

    async fn start_service(
        &self,
        reference: &SessionRef,
        order: ExecSpec,
        visit: Visit,
    ) -> Result<Arc<Exec>> {
        check_room(&visit.status.borrow().summary.services, &order)?;
        let exec = visit.start_service(order).await?;
        let started = exec.clone();
        let add = Box::new(move |Summary { services, .. }: &mut Summary| {
            if !started.has_ended() && services.iter().all(|it| it.id != started.spec().id) {
                // Another may have started meanwhile.
                check_room(services, started.spec())?;
                services.push(started.spec().clone());
            }
            Ok(())
        });
        if let Err(failure) = self.ask(reference, |reply| Command::Amend(add, reply)).await {
            exec.stop().await;
            return Err(failure);
        }
        Ok(exec)
    }

    pub async fn exec(&self, reference: &SessionRef, id: &str) -> Result<Arc<Exec>> {
        if let Some(live) = self.live(reference) {
            return live.execs.get(id);
        }
        let Summary { services, state, .. } = self.at_rest(reference).await?;
        match services.iter().any(|service| service.id == id) {
            true => Err(Error::NotRunning(state).into()),
            false => Err(exec::not_found(id)),
        }
    }

    /// Oldest first. Services that wait for a wake are among them.
    pub async fn execs(&self, reference: &SessionRef) -> Result<Vec<ExecInfo>> {
        let (listed, mut waiting) = match self.live(reference) {
            Some(live) => (live.execs.list(), live.status.borrow().summary.services.clone()),
            None => (Vec::new(), self.at_rest(reference).await?.services),
        };
        let running: Vec<_> = listed.iter().map(|exec| exec.info()).collect();
        waiting.retain(|service| running.iter().all(|exec| exec.spec.id != service.id));
        let home = self.host().places(reference).home;
        let waiting = waiting.into_iter().map(|order| ExecInfo {
            log_path: Some(exec::service_log_path(&home, &order.id)),
            spec: order,
            pid: None,
            started_at: None,
            exit: None,
            output_bytes: 0,
        });
        Ok(waiting.chain(running).collect())
    }

    /// A caller who gives up must not leave a service forgotten, yet running.
    pub async fn stop_exec(&self, reference: &SessionRef, id: &str) -> Result<ExecInfo> {
        let (registry, reference, id) = (self.clone(), reference.clone(), id.to_owned());
        detached(async move { registry.forget_and_stop(&reference, &id).await }).await
    }

    async fn forget_and_stop(&self, reference: &SessionRef, id: &str) -> Result<ExecInfo> {
        let found = self.execs(reference).await?.into_iter().find(|exec| exec.spec.id == id);
        let found = found.ok_or_else(|| exec::not_found(id))?;
        if found.spec.background {
            let id = id.to_owned();
            let remove = Box::new(move |summary: &mut Summary| {
                summary.services.retain(|service| service.id != id);
                Ok(())
            });
            self.ask(reference, |reply| Command::Amend(remove, reply)).await?;
        }
        let running = self.live(reference).and_then(|live| live.execs.get(id).ok());
        let Some(exec) = running else { return Ok(found) };
        exec.stop().await;
        Ok(exec.info())
    }
}

fn check_room(services: &[ExecSpec], new: &ExecSpec) -> Result<()> {
    let others = services.iter().filter(|service| service.id != new.id).count();
    ApiError::check_limit("the number of services", others + 1, MAX_SERVICES)
}
