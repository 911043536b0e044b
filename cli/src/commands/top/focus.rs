//! Follows the selected session's output, files and git status, and never wakes it.

use std::{sync::Arc, time::Duration};

use agentd_client::{
    Client, Error,
    v1::{self, Session, State, TerminalSize},
};
use tokio::{
    sync::{
        Notify,
        mpsc::{self, Receiver, Sender},
    },
    task::{JoinSet, spawn_blocking},
    time::{Instant, sleep, timeout},
};

use super::{
    board::is_awake,
    feeds::pause_after,
    output::Output,
    panes::{self, Pane},
};

/// How long a selection must hold before the daemon is asked about it.
const SETTLE: Duration = Duration::from_millis(80);
/// How many past events are replayed at first, and after skipping ahead.
const BACKLOG: (u64, u64) = (2000, 4);
/// When this much output comes within a [`PERIOD`], the pane skips to the present.
const FLOOD_BYTES: usize = 1 << 20;
const FLOOD_PAUSE: Duration = Duration::from_millis(500);
/// How often the files of an awake session are read, and a failed call is made again.
const PERIOD: Duration = Duration::from_secs(2);
const ASLEEP_PERIOD: Duration = Duration::from_secs(30);
const TREE_DEPTH: u32 = 3;
const MAX_TREE_ENTRIES: u32 = 2000;

#[derive(Default)]
pub struct Focus {
    /// The session, and the size of its terminal.
    subject: Option<(String, Option<TerminalSize>)>,
    state: State,
    /// Dropping them ends their calls.
    tasks: JoinSet<()>,
    panes: Option<Receiver<Pane>>,
    refresh: Arc<Notify>,
}

impl Focus {
    /// Turns to `session`, and says whether that is a change.
    pub fn follow(&mut self, client: &Client, session: Option<&Session>) -> bool {
        let subject = session.map(|session| (session.r#ref.clone(), session.terminal));
        let state = session.map(Session::state).unwrap_or_default();
        if subject == self.subject {
            if std::mem::replace(&mut self.state, state) != state {
                self.refresh();
            }
            return false;
        }
        *self = Self { subject, state, ..Self::default() };
        if let Some(session) = session {
            let (sender, panes) = mpsc::channel(1);
            let feed = Feed { client: client.clone(), reference: session.r#ref.clone(), sender };
            self.tasks.spawn(feed.clone().output(Output::new(session)));
            self.tasks.spawn(feed.workspace(self.refresh.clone()));
            self.panes = Some(panes);
        }
        true
    }

    pub fn refresh(&self) {
        self.refresh.notify_one();
    }

    pub async fn next(&mut self) -> Option<Pane> {
        self.panes.as_mut()?.recv().await
    }
}

#[derive(Clone)]
struct Feed {
    client: Client,
    reference: String,
    sender: Sender<Pane>,
}

impl Feed {
    async fn show(&self, pane: Pane) {
        self.sender.send(pane).await.ok();
    }

    async fn output(self, output: Output) {
        sleep(SETTLE).await;
        let (mut output, mut cursor, mut backlog) = (Some(output), 0, BACKLOG.0);
        while output.is_some() {
            let pause = match self.read_output(&mut output, &mut cursor, backlog).await {
                Ok(true) => FLOOD_PAUSE,
                // A session that has ended can be restored.
                Ok(false) => PERIOD,
                Err(error) => {
                    self.show(Pane::Output(panes::trouble(&error))).await;
                    PERIOD
                }
            };
            backlog = if pause == FLOOD_PAUSE { BACKLOG.1 } else { BACKLOG.0 };
            sleep(pause).await;
        }
    }

    /// Reads to the end or to a flood, and says whether it was a flood.
    async fn read_output(
        &self,
        slot: &mut Option<Output>,
        cursor: &mut u64,
        backlog: u64,
    ) -> Result<bool, Error> {
        let Session { r#ref, last_seq, .. } = self.client.get_session(&self.reference).await?;
        let after = last_seq.saturating_sub(backlog).max(*cursor);
        let request = v1::AttachRequest { r#ref, after, follow: true, ..Default::default() };
        let mut attachment = self.client.attach(request);
        let (mut since, mut bytes) = (Instant::now(), 0);
        // The first round shows what is known already, in place of an earlier error.
        let mut next = Some(Vec::new());
        while let Some(events) = next
            && let Some(mut output) = slot.take()
        {
            // An agent decides how much work its output is, so it must not hold up the keys.
            let taken = spawn_blocking(move || (output.take(events), output.content(), output));
            let Ok((count, content, output)) = taken.await else { break };
            *slot = Some(output);
            *cursor = attachment.cursor();
            self.show(Pane::Output(content)).await;
            if since.elapsed() > PERIOD {
                (since, bytes) = (Instant::now(), 0);
            }
            bytes += count;
            if bytes > FLOOD_BYTES {
                return Ok(true);
            }
            next = attachment.next().await?;
        }
        Ok(false)
    }

    async fn workspace(self, refresh: Arc<Notify>) {
        sleep(SETTLE).await;
        loop {
            let started = Instant::now();
            let session = self.client.get_session(&self.reference).await.ok();
            let files = self.files().await;
            let tree = files.as_ref().map_or_else(panes::trouble, panes::tree);
            self.show(Pane::Files(tree)).await;
            self.show(Pane::Git(panes::git(self.git().await))).await;
            let period = if session.as_ref().is_none_or(is_awake) { PERIOD } else { ASLEEP_PERIOD };
            timeout(pause_after(started, period), refresh.notified()).await.ok();
        }
    }

    async fn files(&self) -> Result<v1::ListFilesResponse, Error> {
        let request = v1::ListFilesRequest {
            r#ref: self.reference.clone(),
            depth: TREE_DEPTH,
            limit: MAX_TREE_ENTRIES,
            skip_ignored: true,
            ..Default::default()
        };
        let mut replies = self.client.list_files(request).await?;
        let mut all = v1::ListFilesResponse::default();
        while let Some(mut reply) = replies.next().await? {
            all.entries.append(&mut reply.entries);
            all = v1::ListFilesResponse { entries: all.entries, ..reply };
        }
        Ok(all)
    }

    async fn git(&self) -> Result<v1::GitStatusResponse, Error> {
        let r#ref = self.reference.clone();
        let request = v1::GitStatusRequest { r#ref, no_wake: true, ..Default::default() };
        self.client.git_status(request).await
    }
}
