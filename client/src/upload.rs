//! Streams the contents of a reader to the daemon as a sequence of requests.

use std::io;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::mpsc,
};
use tonic::{Response, Status};

use crate::{Address, Error};

/// The most bytes in one request of an upload.
const CHUNK_BYTES: usize = 256 << 10;

/// Sends `first`, then the contents of `source` in chunks, then an empty chunk that is marked as
/// the last. `make_request` takes a chunk and that mark.
pub(crate) async fn upload<Q: Send + 'static, R, F>(
    address: &Address,
    first: Q,
    mut source: impl AsyncRead + Unpin,
    make_request: impl Fn(Bytes, bool) -> Q,
    send: impl FnOnce(BoxStream<'static, Q>) -> F,
) -> Result<R, Error>
where
    F: Future<Output = Result<Response<R>, Status>>,
{
    let (sender, mut requests) = mpsc::channel(1);
    let rest = stream::poll_fn(move |context| requests.poll_recv(context));
    let feed = async move {
        loop {
            let mut data = BytesMut::with_capacity(CHUNK_BYTES);
            let last = source.read_buf(&mut data).await? == 0;
            if sender.send(make_request(data.freeze(), last)).await.is_err() || last {
                return Ok::<_, io::Error>(());
            }
        }
    };
    tokio::select! {
        Err(cause) = feed => Err(Error::new(
            "IO_ERROR",
            format!("cannot read what is to be uploaded: {cause}"),
            "Remove that cause and retry.",
        )),
        reply = send(stream::iter([first]).chain(rest).boxed()) => {
            reply.map(Response::into_inner).map_err(|status| Error::from_status(address, &status))
        }
    }
}
