//! The calls of `GitService`.

use crate::{Client, Error, Replies, retry::Repeat, v1};

impl Client {
    /// Clones a repository into a session's workspace, at most once. Dropping the call cancels it.
    pub async fn git_clone(
        &self,
        request: v1::GitCloneRequest,
    ) -> Result<v1::GitCloneResponse, Error> {
        let send = |request| async { self.git().git_clone(request).await };
        self.call(Repeat::IfUndone, request, send).await
    }

    /// Says what has changed in a repository in a session's workspace.
    pub async fn git_status(
        &self,
        request: v1::GitStatusRequest,
    ) -> Result<v1::GitStatusResponse, Error> {
        let send = |request| async { self.git().git_status(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Streams a patch, which is whole only if the stream ends well.
    pub async fn git_diff(
        &self,
        request: v1::GitDiffRequest,
    ) -> Result<Replies<v1::GitDiffResponse>, Error> {
        let send = |request| async { self.git().git_diff(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }
}
