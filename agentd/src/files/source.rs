//! Runs a call on a thread of its own, with the files that it is for and the session's user.
//!
//! A slow client blocks that thread, so it must not be one of the pool that checkpoints need.

use std::{
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
    thread,
};

use agentd_checkpoint::{CheckpointId, StoredFile};
use agentd_types::{ApiError, ErrorCode, Result};
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt, stream};
use rustix::{
    process::{Gid, Uid, geteuid},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use super::{
    disk::open_workspace,
    error::{Error, cannot},
    tree::Tree,
};

/// How many calls on files, watches included, a daemon serves at once.
const MAX_CALLS: usize = 256;

static CALLS: Semaphore = Semaphore::const_new(MAX_CALLS);

/// The files of one session.
pub enum Source {
    Disk(OnDisk),
    Stored { checkpoint: CheckpointId, top: StoredFile, workspace: PathBuf },
}

pub struct OnDisk {
    pub workspace: PathBuf,
    /// The user and group of `--run-as`.
    pub owner: Option<(u32, u32)>,
    /// If the sandbox protects Git's settings: the paths that its policy lets be written anyway.
    pub protects_git_but: Option<Vec<PathBuf>>,
    pub ended: CancellationToken,
}

/// Where a call puts what it streams.
pub struct Outlet<T>(mpsc::Sender<Result<T>>);

impl<T> Outlet<T> {
    /// Blocks while the client is behind, and fails once it has left.
    pub fn send(&self, item: T) -> Result<()> {
        self.0.blocking_send(Ok(item)).map_err(|_| Error::Stopped.into())
    }
}

impl Source {
    /// The id of the checkpoint, or nothing for a live workspace.
    pub fn checkpoint(&self) -> String {
        match self {
            Self::Disk(_) => String::new(),
            Self::Stored { checkpoint, .. } => checkpoint.to_string(),
        }
    }

    /// Starts `work` at once. Dropping the future tells it to stop.
    pub fn run<T: Send + 'static, W>(self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: FnOnce(&Tree) -> Result<T> + Send + 'static,
    {
        let stop = match &self {
            Self::Disk(disk) => disk.ended.child_token(),
            Self::Stored { .. } => CancellationToken::new(),
        };
        let (guard, runtime) = (stop.clone().drop_guard(), Handle::current());
        let (reply, result) = oneshot::channel();
        let started = CALLS.try_acquire().map_err(|_| too_many()).and_then(|permit| {
            let call = move || {
                let (_permit, _context) = (permit, runtime.enter());
                reply.send(self.open(stop).and_then(|tree| work(&tree))).ok();
            };
            thread::Builder::new().name("files".into()).spawn(call).map_err(internal)
        });
        async move {
            let _guard = guard;
            started?;
            result.await.map_err(internal)?
        }
    }

    /// Streams what `work` sends, at most `ahead` items ahead of the client, and then its failure.
    pub fn stream<T: Send + 'static, W>(
        self,
        ahead: usize,
        work: W,
    ) -> stream::BoxStream<'static, Result<T>>
    where
        W: FnOnce(&Tree, &Outlet<T>) -> Result<()> + Send + 'static,
    {
        let (sender, mut items) = mpsc::channel(ahead);
        let done = self.run(move |tree| work(tree, &Outlet(sender)));
        let failure = stream::once(done).filter_map(async |done| done.err().map(Err));
        stream::poll_fn(move |context| items.poll_recv(context)).chain(failure).boxed()
    }

    fn open(self, stop: CancellationToken) -> Result<Tree> {
        match self {
            Self::Stored { top, workspace, .. } => {
                Ok(Tree { top: Arc::new(top), path: workspace, protected: Vec::new(), stop })
            }
            Self::Disk(OnDisk { workspace, owner, protects_git_but, .. }) => {
                let top = open_workspace(&workspace).map_err(cannot("open", &workspace))?;
                let mut tree = Tree { top, path: workspace, protected: Vec::new(), stop };
                if let Some(writable) = protects_git_but {
                    tree.protected = tree.git_settings(&writable);
                }
                owner.map(act_as).transpose().map_err(internal)?;
                Ok(tree)
            }
        }
    }
}

/// Gives this thread alone the user's access to files, for the rest of its life. The real user stays
/// root, so the session cannot signal the thread.
fn act_as((user, group): (u32, u32)) -> io::Result<()> {
    if geteuid().is_root() {
        set_thread_groups(&[])?;
        set_thread_res_gid(None, Gid::from_raw(group), None)?;
        set_thread_res_uid(None, Uid::from_raw(user), None)?;
    }
    Ok(())
}

fn too_many() -> ApiError {
    let message = format!("{MAX_CALLS} calls on files are already under way");
    ApiError::new(ErrorCode::LimitExceeded, message, "Wait for them, or end some watches.")
}

fn internal(cause: impl std::fmt::Display) -> ApiError {
    let message = format!("cannot run a call on files: {cause}");
    ApiError::new(ErrorCode::Internal, message, "Check the daemon's log and its limits.")
}

impl Tree {
    /// Reads an upload, given as pieces that each say whether they are the last. It fails unless
    /// the last one comes, because a client that dies may seem to have ended its stream.
    pub fn incoming(&self, pieces: impl Stream<Item = (Bytes, bool)> + Unpin) -> impl Read {
        Incoming { tree: self, pieces, unread: Bytes::new(), is_last: false }
    }
}

struct Incoming<'a, S> {
    tree: &'a Tree,
    pieces: S,
    unread: Bytes,
    is_last: bool,
}

impl<S: Stream<Item = (Bytes, bool)> + Unpin> Read for Incoming<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.is_last {
            let next = self.tree.wait(self.pieces.next());
            let piece = next.and_then(|piece| Ok(piece.ok_or(Error::Unfinished)?));
            (self.unread, self.is_last) = piece.map_err(io::Error::other)?;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
