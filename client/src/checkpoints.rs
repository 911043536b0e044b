//! The calls of `CheckpointService`.

use crate::{Client, Error, retry::Repeat, v1};

impl Client {
    /// Takes at most one checkpoint. The session goes on.
    pub async fn create_checkpoint(
        &self,
        request: v1::CreateCheckpointRequest,
    ) -> Result<v1::Checkpoint, Error> {
        let send = |request| async { self.checkpoints().create_checkpoint(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.checkpoint)
    }

    /// Wakes a session on this daemon, without a message.
    pub async fn restore_session(
        &self,
        request: v1::RestoreSessionRequest,
    ) -> Result<v1::Session, Error> {
        let send = |request| async { self.checkpoints().restore_session(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.session)
    }
}
