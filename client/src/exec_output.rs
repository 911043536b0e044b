//! Starts a command or attaches to it, and resumes its output by offset when the connection drops.

use std::{fmt, sync::OnceLock};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use tokio::time::Instant;
use tonic::{Response, Status};

use crate::{
    Client, Error,
    error::Origin,
    id,
    retry::{Backoff, Repeat},
    v1::{AttachExecRequest, Exec, ExecEvent, StartExecRequest, exec_event::Kind},
};

/// Short enough to type, and 48 random bits among the few commands of one session.
const ID_DIGITS: usize = 12;
/// How many events that have already arrived are returned together.
const MAX_BATCH_EVENTS: usize = 32;

type Events = BoxStream<'static, Result<ExecEvent, Status>>;

/// A command's output, each byte once and in order, across lost connections. Dropping it detaches.
pub struct ExecOutput {
    client: Client,
    request: AttachExecRequest,
    events: Option<Events>,
    ended: bool,
    opened: Instant,
    backoff: Backoff,
}

/// Makes an id for a new command, for a caller that must know it before the command exists.
pub fn new_exec_id() -> Result<String, Error> {
    Ok(id::random()?.chars().take(ID_DIGITS).collect())
}

impl Client {
    /// Starts a command. A request without an id is given one, so that a retry attaches to the
    /// command and does not run it again. A service's output is read with [`Self::attach_exec`].
    pub async fn start_exec(
        &self,
        mut request: StartExecRequest,
    ) -> Result<(Exec, ExecOutput), Error> {
        if request.id.is_empty() {
            request.id = new_exec_id()?;
        }
        let (r#ref, id, follow) = (request.r#ref.clone(), request.id.clone(), !request.background);
        let resume = AttachExecRequest { r#ref, id, offset: 0, follow, owner: follow };
        let first_try = &OnceLock::<Instant>::new();
        let send = |mut request: StartExecRequest| async move {
            let sent = Instant::now();
            if let Some(first_try) = first_try.get() {
                request.since_first_try = first_try.elapsed().try_into().ok();
            }
            let started = async {
                let replies = self.execs().start_exec(request).await?.into_inner();
                first(replies.map_ok(|reply| reply.event.unwrap_or_default()).boxed()).await
            };
            started.await.inspect_err(|status| {
                if Error::from_status(&self.address, status).origin == Origin::Dropped {
                    first_try.get_or_init(|| sent);
                }
            })
        };
        self.exec_output(self.call(Repeat::Safely, request, send).await?, resume)
    }

    /// Reads the output of a command that runs or has lately ended.
    pub async fn attach_exec(
        &self,
        request: AttachExecRequest,
    ) -> Result<(Exec, ExecOutput), Error> {
        let send = |request| async { first(self.exec_events(request).await?).await };
        self.exec_output(self.call(Repeat::Safely, request.clone(), send).await?, request)
    }

    async fn exec_events(&self, request: AttachExecRequest) -> Result<Events, Status> {
        let replies = self.execs().attach_exec(request).await?.into_inner();
        Ok(replies.map_ok(|reply| reply.event.unwrap_or_default()).boxed())
    }

    fn exec_output(
        &self,
        (exec, events): (Option<Exec>, Events),
        request: AttachExecRequest,
    ) -> Result<(Exec, ExecOutput), Error> {
        let output = ExecOutput {
            client: self.clone(),
            request,
            events: Some(events),
            ended: false,
            opened: Instant::now(),
            backoff: Backoff::new(self.patience),
        };
        Ok((self.required(exec)?, output))
    }
}

/// Takes the `started` event with which every stream opens.
async fn first(mut events: Events) -> Result<Response<(Option<Exec>, Events)>, Status> {
    let exec = match events.try_next().await?.and_then(|event| event.kind) {
        Some(Kind::Started(exec)) => Some(exec),
        _ => None,
    };
    Ok(Response::new((exec, events)))
}

impl ExecOutput {
    /// Waits for the next events, or gives `None` at the end. Cancelling it loses no event.
    pub async fn next(&mut self) -> Result<Option<Vec<ExecEvent>>, Error> {
        let mut batch = Vec::new();
        while !self.ended && batch.len() < MAX_BATCH_EVENTS {
            let received = if batch.is_empty() {
                self.receive().await
            } else {
                let Some(ready) = self.receive().now_or_never() else { break };
                ready
            };
            match received {
                Ok(None) => self.ended = true,
                Ok(Some(ExecEvent { kind: Some(Kind::Started(_)), .. })) => {}
                Ok(Some(event)) => {
                    self.request.offset = self.request.offset.max(event.offset);
                    self.ended = matches!(event.kind, Some(Kind::Ended(_)));
                    self.backoff.reset();
                    batch.push(event);
                }
                Err(status) => {
                    self.events = None;
                    if !batch.is_empty() {
                        // A failure that lasts is met again by the next call.
                        break;
                    }
                    let error = Error::from_status(&self.client.address, &status);
                    self.client.recover(&mut self.backoff, self.opened, error).await?;
                }
            }
        }
        Ok((!batch.is_empty()).then_some(batch))
    }

    /// The `offset` of the last event returned, from which another attachment can go on.
    pub fn offset(&self) -> u64 {
        self.request.offset
    }

    async fn receive(&mut self) -> Result<Option<ExecEvent>, Status> {
        let events = match &mut self.events {
            Some(events) => events,
            None => {
                self.opened = Instant::now();
                self.events.insert(self.client.exec_events(self.request.clone()).await?)
            }
        };
        events.try_next().await
    }
}

impl fmt::Debug for ExecOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecOutput").field("request", &self.request).finish_non_exhaustive()
    }
}
