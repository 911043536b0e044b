//! `GitService`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, sync::Arc};

use agentd_proto::v1::{self, git_service_server::GitService};
use agentd_types::{ApiError, ErrorCode, Result, SessionRef};
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;
use tonic::{Request, codegen::BoxStream};

use super::{Access, Api, Reply, inbound};
use crate::{
    detached::detached,
    git::{CloneRequest, DiffRequest, FileChange, GitStatus, Remote, StatusEntry, WorkspacePath},
    session::Live,
};

const MAX_TOKEN_BYTES: usize = 16 << 10;

#[tonic::async_trait]
impl GitService for Api {
    async fn git_clone(
        &self,
        request: Request<v1::GitCloneRequest>,
    ) -> Reply<v1::GitCloneResponse> {
        let _present = self.presence.enter();
        let request = request.into_inner();
        let branch = inbound::name("the branch", request.branch)?;
        let remote =
            Remote::new(&request.repository, branch, &self.registry.host().catalog.git_host)?;
        let directory = (!request.directory.is_empty()).then(|| location(&request.directory));
        let mut cloning = CloneRequest::new(remote, directory.transpose()?)?;
        ApiError::check_limit("the length of the token", request.token.len(), MAX_TOKEN_BYTES)?;
        cloning.token = Some(request.token).filter(|token| !token.is_empty());
        cloning.depth = Some(request.depth).filter(|depth| *depth > 0);
        if let Some(timeout) = request.timeout {
            cloning.timeout = inbound::duration("the time-out", timeout)?;
        }
        let directory = cloning.directory.path().as_os_str().as_bytes().to_vec().into();
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        let visit = self.registry.visit(&request.r#ref.parse()?, variables).await?;

        // The work outlives a caller who leaves, and clears up after it.
        let has_left = CancellationToken::new();
        let _caller = has_left.clone().drop_guard();
        detached(async move {
            cloning.run(&visit.site(), has_left.cancelled()).await?;
            visit.confirm()
        })
        .await?;
        Ok(v1::GitCloneResponse { directory }.into())
    }

    async fn git_status(
        &self,
        request: Request<v1::GitStatusRequest>,
    ) -> Reply<v1::GitStatusResponse> {
        let may_wake = Access::of(&request) != Access::ReadOnly && !request.get_ref().no_wake;
        let request = request.into_inner();
        let (reference, directory) = (request.r#ref.parse()?, location(&request.directory)?);
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        if let Some(live) = self.registry.live(&reference) {
            let status = GitStatus::read(&live.site(), &directory).await;
            // Nothing held the session, so it may have gone to sleep under git.
            if status.is_ok() || self.registry.live(&reference).is_some() {
                return Ok(v1::GitStatusResponse::from(status?).into());
            }
        }
        let status = if may_wake {
            let visit = self.registry.visit(&reference, variables).await?;
            GitStatus::read(&visit.site(), &directory).await?
        } else {
            GitStatus::read(&self.already_awake(&reference).await?.site(), &directory).await?
        };
        Ok(v1::GitStatusResponse::from(status).into())
    }

    async fn git_diff(
        &self,
        request: Request<v1::GitDiffRequest>,
    ) -> Reply<BoxStream<v1::GitDiffResponse>> {
        let may_wake = Access::of(&request) != Access::ReadOnly && !request.get_ref().no_wake;
        let request = request.into_inner();
        let (reference, directory) = (request.r#ref.parse()?, location(&request.directory)?);
        let paths = request.paths.iter().map(|path| location(path)).collect::<Result<Vec<_>>>()?;
        let revision = inbound::name("the revision", request.revision)?;
        let comparison = DiffRequest::new(directory, request.staged, revision, &paths)?;
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        let (pieces, visit) = if may_wake {
            let visit = self.registry.visit(&reference, variables).await?;
            (comparison.run(&visit.site()).await?, Some(visit))
        } else {
            (comparison.run(&self.already_awake(&reference).await?.site()).await?, None)
        };
        let responses = pieces.map_ok(|data| v1::GitDiffResponse { data }).err_into();
        let responses = responses.inspect(move |_| {
            let _held = &visit;
        });
        Ok(self.presence.during(responses).into())
    }
}

impl Api {
    async fn already_awake(&self, reference: &SessionRef) -> Result<Arc<Live>> {
        if let Some(live) = self.registry.live(reference) {
            return Ok(live);
        }
        self.registry.get(reference).await?;
        let message = format!("{reference} is not awake on this daemon, and git needs its sandbox");
        let fix = "Let the call wake it, which a read-only token and --no-wake do not.";
        Err(ApiError::new(ErrorCode::SessionNotRunning, message, fix))
    }
}

fn location(bytes: &[u8]) -> Result<WorkspacePath> {
    WorkspacePath::new(OsStr::from_bytes(bytes).as_ref())
}

impl From<GitStatus> for v1::GitStatusResponse {
    fn from(status: GitStatus) -> Self {
        Self {
            branch: status.branch.unwrap_or_default(),
            commit: status.commit.unwrap_or_default(),
            upstream: status.upstream.unwrap_or_default(),
            ahead: status.ahead,
            behind: status.behind,
            entries: status.entries.into_iter().map(Into::into).collect(),
            truncated: status.truncated,
        }
    }
}

impl From<StatusEntry> for v1::GitEntry {
    fn from(entry: StatusEntry) -> Self {
        Self {
            path: entry.path.into(),
            original_path: entry.original_path.unwrap_or_default().into(),
            staged: change(entry.staged).into(),
            unstaged: change(entry.unstaged).into(),
            conflicted: entry.conflicted,
        }
    }
}

fn change(change: Option<FileChange>) -> v1::GitChange {
    match change {
        None => v1::GitChange::Unspecified,
        Some(FileChange::Modified) => v1::GitChange::Modified,
        Some(FileChange::TypeChanged) => v1::GitChange::TypeChanged,
        Some(FileChange::Added) => v1::GitChange::Added,
        Some(FileChange::Deleted) => v1::GitChange::Deleted,
        Some(FileChange::Renamed) => v1::GitChange::Renamed,
        Some(FileChange::Copied) => v1::GitChange::Copied,
        Some(FileChange::Untracked) => v1::GitChange::Untracked,
    }
}
