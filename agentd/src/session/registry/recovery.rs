//! Takes up the sessions that an earlier daemon left in the state directory.

use std::fs;

use agentd_types::{ErrorCode, Result, SessionRef, cannot};

use super::Registry;
use crate::{
    disk::unblock,
    session::{Command, command::Reply, pause::pause_after},
};

impl Registry {
    /// Starts to settle each session that left files. Its task exists when this returns, so that no
    /// client gets there first.
    pub async fn recover(&self) -> Result<()> {
        let directory = self.host.state.sessions();
        let references = unblock(move || -> Result<Vec<SessionRef>> {
            let entries = fs::read_dir(&directory).map_err(cannot("read", &directory))?;
            Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
        });
        for reference in references.await? {
            let (reply, result) = Reply::channel();
            self.post(&reference, Command::Recover(reply))?;
            let registry = self.clone();
            tokio::spawn(async move {
                if let Ok(first) = result.await {
                    registry.outlast_store(&reference, first).await;
                }
            });
        }
        Ok(())
    }

    /// Recovers again while the store fails, since nothing else would deliver the pending messages.
    async fn outlast_store(&self, reference: &SessionRef, mut outcome: Result<()>) {
        let mut pause = pause_after(None);
        while let Err(failure) = outcome {
            tracing::warn!(session = %reference, %failure, "cannot recover");
            if failure.code != ErrorCode::StoreUnavailable {
                return;
            }
            tokio::time::sleep(pause).await;
            pause = pause_after(Some(pause));
            outcome = self.ask(reference, Command::Recover).await;
        }
    }
}
