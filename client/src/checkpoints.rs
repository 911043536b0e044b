//! The calls of `CheckpointService`.

use crate::{Client, Error, Replies, retry::Repeat, v1};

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

    /// Lists a session's checkpoints, oldest first, with all pages joined into one.
    pub async fn list_checkpoints(
        &self,
        reference: &str,
    ) -> Result<v1::ListCheckpointsResponse, Error> {
        let send = |request| async { self.checkpoints().list_checkpoints(request).await };
        let (mut checkpoints, mut page_token) = (Vec::new(), String::new());
        loop {
            let request = v1::ListCheckpointsRequest {
                r#ref: reference.into(),
                page_token,
                ..Default::default()
            };
            let mut page = self.call(Repeat::Safely, request, send).await?;
            checkpoints.append(&mut page.checkpoints);
            if page.next_page_token.is_empty() {
                return Ok(v1::ListCheckpointsResponse { checkpoints, ..page });
            }
            page_token = page.next_page_token;
        }
    }

    /// Makes at most one new, hibernated session from a checkpoint.
    pub async fn fork_session(
        &self,
        request: v1::ForkSessionRequest,
    ) -> Result<v1::Session, Error> {
        let send = |request| async { self.checkpoints().fork_session(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.session)
    }

    /// Streams how the workspace differs between two checkpoints.
    pub async fn diff_checkpoints(
        &self,
        request: v1::DiffCheckpointsRequest,
    ) -> Result<Replies<v1::DiffCheckpointsResponse>, Error> {
        let send = |request| async { self.checkpoints().diff_checkpoints(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Streams a checkpoint's workspace as a tar, which is whole only if the stream ends well.
    pub async fn export_checkpoint(
        &self,
        request: v1::ExportCheckpointRequest,
    ) -> Result<Replies<v1::ExportCheckpointResponse>, Error> {
        let send = |request| async { self.checkpoints().export_checkpoint(request).await };
        Ok(self.replies(self.call(Repeat::IfUndone, request, send).await?))
    }

    /// Reads all that is stored of a session. Damage is the error `CHECKPOINT_CORRUPT`.
    pub async fn verify_session(
        &self,
        reference: &str,
    ) -> Result<v1::VerifySessionResponse, Error> {
        let send = |request| async { self.checkpoints().verify_session(request).await };
        self.call(Repeat::Safely, v1::VerifySessionRequest { r#ref: reference.into() }, send).await
    }

    /// Streams the progress of the daemon's long operations on a session, until it is dropped.
    pub async fn watch_progress(
        &self,
        reference: &str,
    ) -> Result<Replies<v1::WatchProgressResponse>, Error> {
        let send = |request| async { self.checkpoints().watch_progress(request).await };
        let request = v1::WatchProgressRequest { r#ref: reference.into() };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }
}
