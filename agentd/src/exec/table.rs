//! The commands of one sandbox that run or have lately ended.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentd_types::{ApiError, ErrorCode, ExecSpec, Result};
use tracing::Instrument;

use super::{Exec, Site};

const MAX_RUNNING: usize = 128;
/// How many commands are listed after their end, and how much output they keep in memory and on
/// disk. Past any of these the oldest goes, unless it is the only one.
const MAX_ENDED: (usize, u64, u64) = (64, 32 << 20, 2 << 30);

#[derive(Default)]
pub struct Execs {
    /// Oldest first.
    listed: Mutex<Vec<Arc<Exec>>>,
    /// Keeps a retry from racing the first try. The spawner does one thing at a time in any case.
    starting: tokio::sync::Mutex<()>,
}

impl Execs {
    /// Starts a command, unless this is a retry. `before_end` is as in `Pump::run`. If the future is
    /// dropped half-way, the process may run on unlisted.
    pub async fn start(
        &self,
        order: ExecSpec,
        site: &Site<'_>,
        before_end: impl FnOnce(bool) + Send + 'static,
    ) -> Result<Arc<Exec>> {
        let _alone = self.starting.lock().await;
        if let Ok(earlier) = self.get(&order.id) {
            if earlier.order.program == order.program {
                return Ok(earlier);
            }
            let message = format!("the id {} belongs to another command", order.id);
            return Err(ApiError::invalid(message, "Choose a new id."));
        }
        let running = self.prune();
        ApiError::check_limit("the number of running commands", running + 1, MAX_RUNNING)?;
        let (exec, pump) = Exec::start(order, site).await?;
        self.listed().push(exec.clone());
        tokio::spawn(pump.run(before_end).in_current_span());
        Ok(exec)
    }

    pub fn get(&self, id: &str) -> Result<Arc<Exec>> {
        self.listed().iter().find(|exec| exec.order.id == id).cloned().ok_or_else(|| not_found(id))
    }

    pub fn list(&self) -> Vec<Arc<Exec>> {
        self.listed().clone()
    }

    /// Forgets the oldest of those that have ended, and counts those that have not.
    fn prune(&self) -> usize {
        let mut listed = self.listed();
        let (mut ended, mut memory, mut disk) = (0, 0, 0);
        let mut running = 0;
        listed.reverse();
        listed.retain(|exec| {
            if !exec.has_ended() {
                running += 1;
                return true;
            }
            let size = exec.output().size();
            (ended, memory, disk) = (ended + 1, memory + size.0, disk + size.1);
            ended == 1 || (ended < MAX_ENDED.0 && memory <= MAX_ENDED.1 && disk <= MAX_ENDED.2)
        });
        listed.reverse();
        running
    }

    fn listed(&self) -> MutexGuard<'_, Vec<Arc<Exec>>> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn not_found(id: &str) -> ApiError {
    let message = format!("the session has no command {:?}", &id[..id.floor_char_boundary(80)]);
    let fix = "`agentd exec list` shows those that run or have lately ended.";
    ApiError::new(ErrorCode::ExecNotFound, message, fix)
}
