//! Carries one TCP connection to a port in a session.

use std::{io, pin::pin};

use bytes::BytesMut;
use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tonic::Response;

use crate::{
    Error, Replies,
    connection::{Connection, Retry},
    v1::{ForwardPortRequest, ForwardPortResponse},
};

const READ_BYTES: usize = 64 << 10;

/// An open connection to a server in a session. It does not outlast the connection to the daemon.
#[derive(Debug)]
pub struct Tunnel {
    requests: mpsc::Sender<ForwardPortRequest>,
    replies: Replies<ForwardPortResponse>,
}

impl Tunnel {
    pub(crate) async fn open(
        connection: &Connection,
        request: ForwardPortRequest,
    ) -> Result<Self, Error> {
        let retry = if request.data.is_empty() { Retry::Idempotent } else { Retry::AtMostOnce };
        let send = |first| async {
            let (requests, mut rest) = mpsc::channel(1);
            let rest = stream::poll_fn(move |context| rest.poll_recv(context));
            let all = stream::iter([first]).chain(rest);
            let mut replies = connection.execs().forward_port(all).await?.into_inner();
            let opened = replies.message().await?;
            let replies = Replies::new(connection.address(), replies);
            Ok(Response::new(opened.map(|_| Self { requests, replies })))
        };
        connection.required(connection.call(retry, request, send).await?)
    }

    /// Copies data in both directions until both have ended. Either side may shut down its half
    /// first.
    pub async fn carry(
        self,
        from_caller: impl AsyncRead + Unpin,
        to_caller: impl AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        let mut download = pin!(download(self.replies, to_caller));
        tokio::select! {
            ended = &mut download => ended,
            sent = upload(from_caller, self.requests) => {
                sent.map_err(connection_broke)?;
                download.await
            }
        }
    }
}

async fn upload(
    mut from: impl AsyncRead + Unpin,
    requests: mpsc::Sender<ForwardPortRequest>,
) -> io::Result<()> {
    loop {
        let mut data = BytesMut::with_capacity(READ_BYTES);
        if from.read_buf(&mut data).await? == 0 {
            return Ok(());
        }
        let request = ForwardPortRequest { data: data.freeze(), ..Default::default() };
        if requests.send(request).await.is_err() {
            // The call has ended, and the reply stream reports why.
            return Ok(());
        }
    }
}

async fn download(
    mut replies: Replies<ForwardPortResponse>,
    mut to: impl AsyncWrite + Unpin,
) -> Result<(), Error> {
    while let Some(reply) = replies.next().await? {
        to.write_all(&reply.data).await.map_err(connection_broke)?;
        if reply.closed {
            to.shutdown().await.map_err(connection_broke)?;
        } else {
            to.flush().await.map_err(connection_broke)?;
        }
    }
    Ok(())
}

fn connection_broke(cause: io::Error) -> Error {
    Error::new("IO_ERROR", format!("the forwarded connection broke: {cause}"), "Connect again.")
}
