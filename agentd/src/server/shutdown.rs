//! Decides when the daemon exits, and saves its sessions first.

use std::{future::pending, io, time::Duration};

use agentd_types::{ApiError, ErrorCode, Result};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::timeout,
};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{api::Presence, config::ServeArgs, session::Registry};

/// How long a daemon that the CLI started waits for more to do.
const ON_DEMAND_LINGER: Duration = Duration::from_secs(2);

pub struct Triggers {
    terminate: Signal,
    interrupt: Signal,
}

impl Triggers {
    pub fn install() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Waits for a reason to exit, then for every session to be released.
    pub async fn wind_down(
        mut self,
        args: &ServeArgs,
        registry: &Registry,
        presence: &Presence,
        health: &HealthReporter,
    ) -> Result<()> {
        let reason = tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
            () = out_of_work(args, registry, presence) => "nothing left to do",
        };
        tracing::info!(reason, "exiting");
        health.set_service_status("", ServingStatus::NotServing).await;
        registry.close();
        timeout(args.grace_period, registry.emptied()).await.map_err(|_| {
            ApiError::new(
                ErrorCode::StoreUnavailable,
                format!("not every session was saved within {:?}", args.grace_period),
                "Start a daemon on the same state directory, which recovers them.",
            )
        })
    }
}

/// Returns, with the registry closed, when the flags say that the daemon is no longer needed.
async fn out_of_work(args: &ServeArgs, registry: &Registry, presence: &Presence) {
    if args.exit_when_idle {
        timeout(args.idle_timeout, registry.first_session()).await.ok();
    } else if !args.on_demand {
        return pending().await;
    }
    loop {
        registry.emptied().await;
        if args.on_demand && !presence.stays_empty(ON_DEMAND_LINGER).await {
            continue;
        }
        if registry.close_if_empty() {
            return;
        }
    }
}
