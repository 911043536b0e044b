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
    Client, Error, Replies,
    retry::Repeat,
    v1::{ForwardPortRequest, ForwardPortResponse},
};

const READ_BYTES: usize = 64 << 10;

/// An open connection to a server in a session. It does not outlast the connection to the daemon.
#[derive(Debug)]
pub struct Tunnel {
    requests: mpsc::Sender<ForwardPortRequest>,
    replies: Replies<ForwardPortResponse>,
}

impl Client {
    /// Connects to the port that `request` names, waking the session if need be.
    pub async fn forward_port(&self, request: ForwardPortRequest) -> Result<Tunnel, Error> {
        let repeat = if request.data.is_empty() { Repeat::Safely } else { Repeat::IfUndone };
        let send = |first| async {
            let (requests, mut rest) = mpsc::channel(1);
            let all = stream::iter([first]).chain(stream::poll_fn(move |cx| rest.poll_recv(cx)));
            let mut replies = self.execs().forward_port(all).await?.into_inner();
            let opened = replies.message().await?;
            Ok(Response::new(opened.map(|_| Tunnel { requests, replies: self.replies(replies) })))
        };
        self.required(self.call(repeat, request, send).await?)
    }
}

impl Tunnel {
    /// Copies both ways until both have ended. Either side may shut its half down first.
    pub async fn carry(
        self,
        from_caller: impl AsyncRead + Unpin,
        to_caller: impl AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        let mut download = pin!(download(self.replies, to_caller));
        tokio::select! {
            ended = &mut download => ended,
            sent = upload(from_caller, self.requests) => {
                sent.map_err(broken)?;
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
            // The replies say why.
            return Ok(());
        }
    }
}

async fn download(
    mut replies: Replies<ForwardPortResponse>,
    mut to: impl AsyncWrite + Unpin,
) -> Result<(), Error> {
    while let Some(reply) = replies.next().await? {
        to.write_all(&reply.data).await.map_err(broken)?;
        if reply.closed {
            to.shutdown().await.map_err(broken)?;
        } else {
            to.flush().await.map_err(broken)?;
        }
    }
    Ok(())
}

fn broken(cause: io::Error) -> Error {
    Error::new("IO_ERROR", format!("the forwarded connection broke: {cause}"), "Connect again.")
}
