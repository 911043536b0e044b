//! Starts a command or attaches to it, and resumes its output by offset when the connection drops.

use std::{fmt, sync::OnceLock};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use tokio::time::Instant;
use tonic::{Response, Status};

use crate::{
    Error,
    backoff::Backoff,
    connection::{Connection, Retry},
    error::FailureStage,
    id,
    v1::{AttachExecRequest, Exec, ExecEvent, StartExecRequest, exec_event::Kind},
};

/// The length of a command's id. It is short enough to type, and 48 random bits are enough for the
/// few commands of one session.
const ID_DIGITS: usize = 12;
/// How many events that have already arrived are returned together.
const MAX_BATCH_EVENTS: usize = 32;

type EventStream = BoxStream<'static, Result<ExecEvent, Status>>;

/// A command's output, each byte once and in order, across lost connections. Dropping it detaches.
pub struct ExecOutput {
    connection: Connection,
    request: AttachExecRequest,
    events: Option<EventStream>,
    ended: bool,
    opened_at: Instant,
    backoff: Backoff,
}

/// Makes an id for a new command, for a caller that must know it before the command exists.
pub fn new_exec_id() -> Result<String, Error> {
    Ok(id::random()?.chars().take(ID_DIGITS).collect())
}

/// Reads the `started` event with which every stream begins.
async fn read_started(
    mut events: EventStream,
) -> Result<Response<(Option<Exec>, EventStream)>, Status> {
    let exec = match events.try_next().await?.and_then(|event| event.kind) {
        Some(Kind::Started(exec)) => Some(exec),
        _ => None,
    };
    Ok(Response::new((exec, events)))
}

async fn open_stream(
    connection: &Connection,
    request: AttachExecRequest,
) -> Result<EventStream, Status> {
    let replies = connection.execs().attach_exec(request).await?.into_inner();
    Ok(replies.map_ok(|reply| reply.event.unwrap_or_default()).boxed())
}

impl ExecOutput {
    /// Starts a command, and returns it with its output.
    pub(crate) async fn start(
        connection: &Connection,
        mut request: StartExecRequest,
    ) -> Result<(Exec, Self), Error> {
        if request.id.is_empty() {
            request.id = new_exec_id()?;
        }
        let r#ref = request.r#ref.clone();
        let id = request.id.clone();
        let follow = !request.background;
        let resume = AttachExecRequest { r#ref, id, offset: 0, follow, owner: follow };
        // When the first attempt was sent that the daemon may have acted on.
        let first_try = &OnceLock::<Instant>::new();
        let send = |mut request: StartExecRequest| async move {
            let sent = Instant::now();
            if let Some(first_try) = first_try.get() {
                request.since_first_try = first_try.elapsed().try_into().ok();
            }
            let started = async {
                let replies = connection.execs().start_exec(request).await?.into_inner();
                read_started(replies.map_ok(|reply| reply.event.unwrap_or_default()).boxed()).await
            };
            started.await.inspect_err(|status| {
                if Error::from_status(connection.address(), status).stage()
                    == FailureStage::ConnectionLost
                {
                    first_try.get_or_init(|| sent);
                }
            })
        };
        let (exec, events) = connection.call(Retry::Idempotent, request, send).await?;
        Ok((connection.required(exec)?, Self::new(connection, events, resume)))
    }

    /// Attaches to a command, and returns it with its output.
    pub(crate) async fn attach(
        connection: &Connection,
        request: AttachExecRequest,
    ) -> Result<(Exec, Self), Error> {
        let send = |request| async { read_started(open_stream(connection, request).await?).await };
        let (exec, events) = connection.call(Retry::Idempotent, request.clone(), send).await?;
        Ok((connection.required(exec)?, Self::new(connection, events, request)))
    }

    fn new(connection: &Connection, events: EventStream, request: AttachExecRequest) -> Self {
        Self {
            connection: connection.clone(),
            request,
            events: Some(events),
            ended: false,
            opened_at: Instant::now(),
            backoff: connection.backoff(),
        }
    }

    /// Waits for the next events, or returns `None` at the end. Cancelling it loses no event.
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
                        // Return the events first. If the failure persists, the next call reports
                        // it.
                        break;
                    }
                    let error = Error::from_status(self.connection.address(), &status);
                    self.connection.recover(&mut self.backoff, self.opened_at, error).await?;
                }
            }
        }
        Ok((!batch.is_empty()).then_some(batch))
    }

    /// The `offset` of the last event returned, from which another attachment can resume.
    pub fn offset(&self) -> u64 {
        self.request.offset
    }

    async fn receive(&mut self) -> Result<Option<ExecEvent>, Status> {
        let events = match &mut self.events {
            Some(events) => events,
            None => {
                self.opened_at = Instant::now();
                self.events.insert(open_stream(&self.connection, self.request.clone()).await?)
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
