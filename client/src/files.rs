//! The calls of `FileService`.

use std::io;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::mpsc,
};
use tonic::{Response, Status};

use crate::{Client, Error, Replies, retry::Repeat, v1};

/// The most bytes in one request of an upload.
const PIECE_BYTES: usize = 256 << 10;

impl Client {
    /// Streams the entries of a directory, down to a depth. It wakes nothing.
    pub async fn list_files(
        &self,
        request: v1::ListFilesRequest,
    ) -> Result<Replies<v1::ListFilesResponse>, Error> {
        let send = |request| async { self.files().list_files(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Describes one path. It wakes nothing.
    pub async fn stat_file(
        &self,
        request: v1::StatFileRequest,
    ) -> Result<v1::StatFileResponse, Error> {
        let send = |request| async { self.files().stat_file(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Streams a file, or a range of it. It wakes nothing.
    pub async fn read_file(
        &self,
        request: v1::ReadFileRequest,
    ) -> Result<Replies<v1::ReadFileResponse>, Error> {
        let send = |request| async { self.files().read_file(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Streams the paths that match a pattern. It wakes nothing.
    pub async fn glob_files(
        &self,
        request: v1::GlobFilesRequest,
    ) -> Result<Replies<v1::GlobFilesResponse>, Error> {
        let send = |request| async { self.files().glob_files(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Streams the lines that match a regular expression. It wakes nothing.
    pub async fn grep_files(
        &self,
        request: v1::GrepFilesRequest,
    ) -> Result<Replies<v1::GrepFilesResponse>, Error> {
        let send = |request| async { self.files().grep_files(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Streams a directory as a tar, which is whole only if the stream ends well. It wakes nothing.
    pub async fn download_tree(
        &self,
        request: v1::DownloadTreeRequest,
    ) -> Result<Replies<v1::DownloadTreeResponse>, Error> {
        let send = |request| async { self.files().download_tree(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Streams the changes under a directory, until the session sleeps or ends.
    pub async fn watch_files(
        &self,
        request: v1::WatchFilesRequest,
    ) -> Result<Replies<v1::WatchFilesResponse>, Error> {
        let send = |request| async { self.files().watch_files(request).await };
        Ok(self.replies(self.call(Repeat::Safely, request, send).await?))
    }

    /// Creates or replaces a file with `request.data` and then all of `contents`. If reading them
    /// fails, or the future is dropped, the file stays as it was. It is not retried.
    pub async fn write_file(
        &self,
        request: v1::WriteFileRequest,
        contents: impl AsyncRead + Unpin,
    ) -> Result<v1::FileInfo, Error> {
        let first = v1::WriteFileRequest { last: false, ..request };
        let piece = |data, last| v1::WriteFileRequest { data, last, ..Default::default() };
        let send = |requests| async { self.files().write_file(requests).await };
        self.required(self.upload(first, contents, piece, send).await?.file)
    }

    /// Unpacks `request.data` and then all of `tar` into a directory. It is not retried.
    pub async fn upload_tree(
        &self,
        request: v1::UploadTreeRequest,
        tar: impl AsyncRead + Unpin,
    ) -> Result<v1::UploadTreeResponse, Error> {
        let first = v1::UploadTreeRequest { last: false, ..request };
        let piece = |data, last| v1::UploadTreeRequest { data, last, ..Default::default() };
        let send = |requests| async { self.files().upload_tree(requests).await };
        self.upload(first, tar, piece, send).await
    }

    /// Replaces the one occurrence of some bytes in a file, at most once.
    pub async fn edit_file(&self, request: v1::EditFileRequest) -> Result<v1::FileInfo, Error> {
        let send = |request| async { self.files().edit_file(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.file)
    }

    /// Makes a directory.
    pub async fn make_directory(
        &self,
        request: v1::MakeDirectoryRequest,
    ) -> Result<v1::FileInfo, Error> {
        let send = |request| async { self.files().make_directory(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.file)
    }

    /// Renames a file, link or directory.
    pub async fn move_file(&self, request: v1::MoveFileRequest) -> Result<v1::FileInfo, Error> {
        let send = |request| async { self.files().move_file(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.file)
    }

    /// Removes a file, link or directory.
    pub async fn remove_file(&self, request: v1::RemoveFileRequest) -> Result<(), Error> {
        let send = |request| async { self.files().remove_file(request).await };
        self.call(Repeat::IfUndone, request, send).await.map(drop)
    }

    /// Sends `first`, then `source` in pieces, then an empty last piece.
    async fn upload<Q: Send + 'static, R, F>(
        &self,
        first: Q,
        mut source: impl AsyncRead + Unpin,
        piece: impl Fn(Bytes, bool) -> Q,
        send: impl FnOnce(BoxStream<'static, Q>) -> F,
    ) -> Result<R, Error>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let (sender, mut pieces) = mpsc::channel(1);
        let rest = stream::poll_fn(move |context| pieces.poll_recv(context));
        let feed = async move {
            loop {
                let mut data = BytesMut::with_capacity(PIECE_BYTES);
                let last = source.read_buf(&mut data).await? == 0;
                if sender.send(piece(data.freeze(), last)).await.is_err() || last {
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
                reply.map(Response::into_inner).map_err(|it| Error::from_status(&self.address, &it))
            }
        }
    }
}
