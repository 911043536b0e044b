//! `FileService`, which reads and changes a session's workspace.

mod convert;

use agentd_proto::v1::{self, file_service_server::FileService};
use agentd_transport::ActiveClients;
use agentd_types::{ApiError, Result};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::ready, stream};
use tonic::{Request, Status, Streaming, codegen::BoxStream};

use self::convert::{depth, limit, mode, path, split_truncation};
use super::{Api, from_proto, service::RpcResult};
use crate::{
    files::{self, FileChunk, FileSource, FileTree, GrepQuery, StreamSender, WalkScope},
    session::{operations, query},
};

/// The most entries, lines or events in one response, and how many are read ahead of a client.
const BATCH: usize = 256;
/// How many chunks of a file or an archive are read ahead of a client.
const CHUNKS_AHEAD: usize = 4;
/// The limit on a pattern, and also on all of a search's globs together.
const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_CONTEXT_LINES: usize = 100;

#[tonic::async_trait]
impl FileService for Api {
    async fn list_files(
        &self,
        request: Request<v1::ListFilesRequest>,
    ) -> RpcResult<BoxStream<v1::ListFilesResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let limit = limit(asked.limit);
        let scope =
            WalkScope { depth: depth(asked.depth.max(1))?, skip_ignored: asked.skip_ignored };
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let list = move |tree: &FileTree, out: &_| files::list(tree, &path, scope, limit, out);
        respond_in_batches(self.clients(), source, list, |checkpoint, batch| {
            let (entries, truncated) = split_truncation(batch);
            v1::ListFilesResponse { checkpoint, entries, truncated }
        })
        .await
    }

    async fn stat_file(
        &self,
        request: Request<v1::StatFileRequest>,
    ) -> RpcResult<v1::StatFileResponse> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let checkpoint = source.checkpoint();
        let file = source.run(move |tree| files::stat(tree, &path, asked.follow)).await?;
        Ok(v1::StatFileResponse { checkpoint, file: Some(file.into()) }.into())
    }

    async fn read_file(
        &self,
        request: Request<v1::ReadFileRequest>,
    ) -> RpcResult<BoxStream<v1::ReadFileResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let read = move |tree: &FileTree, out: &_| {
            files::read(tree, &path, asked.offset, asked.length, out)
        };
        respond_with_each(self.clients(), source, read, |checkpoint, FileChunk { entry, data }| {
            v1::ReadFileResponse { checkpoint, file: entry.map(Into::into), data }
        })
        .await
    }

    async fn glob_files(
        &self,
        request: Request<v1::GlobFilesRequest>,
    ) -> RpcResult<BoxStream<v1::GlobFilesResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let limit = limit(asked.limit);
        ApiError::check_limit("the pattern's length", asked.pattern.len(), MAX_PATTERN_BYTES)?;
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let glob = move |tree: &FileTree, out: &_| {
            files::glob(tree, &path, &asked.pattern, !asked.include_ignored, limit, out)
        };
        respond_in_batches(self.clients(), source, glob, |checkpoint, batch| {
            let (entries, truncated) = split_truncation(batch);
            v1::GlobFilesResponse { checkpoint, entries, truncated }
        })
        .await
    }

    async fn grep_files(
        &self,
        request: Request<v1::GrepFilesRequest>,
    ) -> RpcResult<BoxStream<v1::GrepFilesResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let context = asked.context as usize;
        let globs = asked.globs.iter().map(|glob| glob.len() + 1).sum();
        ApiError::check_limit("the pattern's length", asked.pattern.len(), MAX_PATTERN_BYTES)?;
        ApiError::check_limit("the length of the globs", globs, MAX_PATTERN_BYTES)?;
        ApiError::check_limit("the number of context lines", context, MAX_CONTEXT_LINES)?;
        let grep = GrepQuery {
            pattern: asked.pattern,
            literal: asked.literal,
            ignore_case: asked.ignore_case,
            globs: asked.globs,
            skip_ignored: !asked.include_ignored,
            context,
            limit: limit(asked.limit),
        };
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let grep = move |tree: &FileTree, out: &_| files::grep(tree, &path, &grep, out);
        respond_in_batches(self.clients(), source, grep, |checkpoint, batch| {
            let (lines, truncated) = split_truncation(batch);
            v1::GrepFilesResponse { checkpoint, lines, truncated }
        })
        .await
    }

    async fn download_tree(
        &self,
        request: Request<v1::DownloadTreeRequest>,
    ) -> RpcResult<BoxStream<v1::DownloadTreeResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = query::files(self.registry(), &asked.r#ref.parse()?).await?;
        let pack =
            move |tree: &FileTree, out: &_| files::pack(tree, &path, asked.skip_ignored, out);
        respond_with_each(self.clients(), source, pack, |checkpoint, data| {
            v1::DownloadTreeResponse { checkpoint, data }
        })
        .await
    }

    async fn watch_files(
        &self,
        request: Request<v1::WatchFilesRequest>,
    ) -> RpcResult<BoxStream<v1::WatchFilesResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let scope = WalkScope { depth: depth(asked.depth)?, skip_ignored: !asked.include_ignored };
        let source = query::live_files(self.registry(), &asked.r#ref.parse()?).await?;
        let mut events =
            source.stream(BATCH, move |tree, out| files::watch(tree, &path, scope, out));
        events.next().await.transpose()?;
        let batches = stream::iter([Vec::new()]).chain(events.ready_chunks(BATCH));
        let responses = batches.map(|batch| {
            let mut events = batch.into_iter().collect::<Result<Vec<_>>>()?;
            events.dedup();
            let events = events.into_iter().flatten().map(Into::into).collect();
            Ok(v1::WatchFilesResponse { events })
        });
        Ok(self.clients().during(responses).into())
    }

    async fn write_file(
        &self,
        request: Request<Streaming<v1::WriteFileRequest>>,
    ) -> RpcResult<v1::WriteFileResponse> {
        let mut rest = request.into_inner();
        let asked = first_request(&mut rest).await?;
        let path = path(&asked.path)?;
        let reference = asked.r#ref.parse()?;
        let default_mode = mode(asked.default_mode)?;
        let mode = mode(asked.mode)?;
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let chunks = upload((asked.data, asked.last), rest, |next| (next.data, next.last));
        let write = move |tree: &FileTree| {
            files::write(tree, &path, mode, default_mode, files::upload_reader(tree, chunks))
        };
        let file = operations::change_files(self.registry(), &reference, variables, write).await?;
        Ok(v1::WriteFileResponse { file: Some(file.into()) }.into())
    }

    async fn upload_tree(
        &self,
        request: Request<Streaming<v1::UploadTreeRequest>>,
    ) -> RpcResult<v1::UploadTreeResponse> {
        let mut rest = request.into_inner();
        let asked = first_request(&mut rest).await?;
        let path = path(&asked.path)?;
        let reference = asked.r#ref.parse()?;
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let chunks = upload((asked.data, asked.last), rest, |next| (next.data, next.last));
        let unpack =
            move |tree: &FileTree| files::unpack(tree, &path, files::upload_reader(tree, chunks));
        let done = operations::change_files(self.registry(), &reference, variables, unpack).await?;
        Ok(v1::UploadTreeResponse { files: done.files, bytes: done.bytes }.into())
    }

    async fn edit_file(
        &self,
        request: Request<v1::EditFileRequest>,
    ) -> RpcResult<v1::EditFileResponse> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let reference = asked.r#ref.parse()?;
        from_proto::check_message("the text to replace", asked.old_text.len())?;
        if asked.old_text.is_empty() {
            let fix = "Give text that is in the file once, or write the whole file.";
            return Err(ApiError::invalid("the text to replace is empty", fix).into());
        }
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let edit =
            move |tree: &FileTree| files::edit(tree, &path, &asked.old_text, &asked.new_text);
        let file = operations::change_files(self.registry(), &reference, variables, edit).await?;
        Ok(v1::EditFileResponse { file: Some(file.into()) }.into())
    }

    async fn make_directory(
        &self,
        request: Request<v1::MakeDirectoryRequest>,
    ) -> RpcResult<v1::MakeDirectoryResponse> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let reference = asked.r#ref.parse()?;
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let make = move |tree: &FileTree| files::make_directory(tree, &path, asked.parents);
        let file = operations::change_files(self.registry(), &reference, variables, make).await?;
        Ok(v1::MakeDirectoryResponse { file: Some(file.into()) }.into())
    }

    async fn move_file(
        &self,
        request: Request<v1::MoveFileRequest>,
    ) -> RpcResult<v1::MoveFileResponse> {
        let asked = request.into_inner();
        let from = path(&asked.path)?;
        let to = path(&asked.destination)?;
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let rename = move |tree: &FileTree| files::rename(tree, &from, &to, asked.overwrite);
        let file =
            operations::change_files(self.registry(), &asked.r#ref.parse()?, variables, rename)
                .await?;
        Ok(v1::MoveFileResponse { file: Some(file.into()) }.into())
    }

    async fn remove_file(
        &self,
        request: Request<v1::RemoveFileRequest>,
    ) -> RpcResult<v1::RemoveFileResponse> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let reference = asked.r#ref.parse()?;
        let variables = from_proto::variables(asked.variables, asked.ambient_variables)?;
        let remove =
            move |tree: &FileTree| files::remove(tree, &path, asked.recursive, asked.missing_ok);
        operations::change_files(self.registry(), &reference, variables, remove).await?;
        Ok(v1::RemoveFileResponse {}.into())
    }
}

/// Responds with as many items at once as are ready, and once even if there are none.
async fn respond_in_batches<T: Send + 'static, R: Send + 'static>(
    clients: &ActiveClients,
    source: FileSource,
    work: impl FnOnce(&FileTree, &StreamSender<T>) -> Result<()> + Send + 'static,
    respond: fn(String, Vec<T>) -> R,
) -> RpcResult<BoxStream<R>> {
    let _client = clients.enter();
    let checkpoint = source.checkpoint();
    let respond = move |batch: Vec<Result<T>>| {
        Ok(respond(checkpoint.clone(), batch.into_iter().collect::<Result<_>>()?))
    };
    let mut batches = source.stream(BATCH, work).ready_chunks(BATCH);
    let first = respond(batches.next().await.unwrap_or_default())?;
    Ok(clients.during(stream::iter([Ok(first)]).chain(batches.map(respond))).into())
}

/// Responds with each item. An error before the first item fails the call itself, which a client
/// may retry.
async fn respond_with_each<T: Send + 'static, R: Send + 'static>(
    clients: &ActiveClients,
    source: FileSource,
    work: impl FnOnce(&FileTree, &StreamSender<T>) -> Result<()> + Send + 'static,
    respond: fn(String, T) -> R,
) -> RpcResult<BoxStream<R>> {
    let _client = clients.enter();
    let checkpoint = source.checkpoint();
    let mut chunks = source.stream(CHUNKS_AHEAD, work);
    let first = chunks.next().await.transpose()?;
    let chunks = stream::iter(first.map(Ok)).chain(chunks);
    Ok(clients.during(chunks.map(move |item| Ok(respond(checkpoint.clone(), item?)))).into())
}

async fn first_request<T>(requests: &mut Streaming<T>) -> Result<T, Status> {
    let none = || ApiError::invalid("the upload has no request", "Send at least one.").into();
    requests.message().await?.ok_or_else(none)
}

/// Each chunk of an upload, and whether it is the last. They end early if the client's stream fails.
fn upload<T>(
    first: (Bytes, bool),
    rest: Streaming<T>,
    chunk: fn(T) -> (Bytes, bool),
) -> impl Stream<Item = (Bytes, bool)> {
    stream::iter([first]).chain(rest.scan((), move |(), next| ready(next.ok().map(chunk))))
}
