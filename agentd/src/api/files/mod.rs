//! `FileService`.

mod convert;

use agentd_proto::v1::{self, file_service_server::FileService};
use agentd_types::{ApiError, Result};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::ready, stream};
use tonic::{Request, Status, Streaming, codegen::BoxStream};

use self::convert::{depth, limit, mode, path, untruncated};
use super::{Api, Reply, inbound};
use crate::files::{self, FileChunk, FileSource, FileTree, GrepQuery, StreamSender, WalkScope};

/// The most entries, lines or events in one response, and how many are read ahead of a client.
const BATCH: usize = 256;
/// How many pieces of a file or an archive are read ahead of a client.
const PIECES_AHEAD: usize = 4;
/// For a pattern, and for all of a search's globs together.
const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_CONTEXT_LINES: usize = 100;

#[tonic::async_trait]
impl FileService for Api {
    async fn list_files(
        &self,
        request: Request<v1::ListFilesRequest>,
    ) -> Reply<BoxStream<v1::ListFilesResponse>> {
        let asked = request.into_inner();
        let (path, limit) = (path(&asked.path)?, limit(asked.limit));
        let scope =
            WalkScope { depth: depth(asked.depth.max(1))?, skip_ignored: asked.skip_ignored };
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let list = move |tree: &FileTree, out: &_| files::list(tree, &path, scope, limit, out);
        self.batches(source, list, |checkpoint, batch| {
            let (entries, truncated) = untruncated(batch);
            v1::ListFilesResponse { checkpoint, entries, truncated }
        })
        .await
    }

    async fn stat_file(
        &self,
        request: Request<v1::StatFileRequest>,
    ) -> Reply<v1::StatFileResponse> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let checkpoint = source.checkpoint();
        let file = source.run(move |tree| files::stat(tree, &path, asked.follow)).await?;
        Ok(v1::StatFileResponse { checkpoint, file: Some(file.into()) }.into())
    }

    async fn read_file(
        &self,
        request: Request<v1::ReadFileRequest>,
    ) -> Reply<BoxStream<v1::ReadFileResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let read = move |tree: &FileTree, out: &_| {
            files::read(tree, &path, asked.offset, asked.length, out)
        };
        self.pieces(source, read, |checkpoint, FileChunk { entry, data }| v1::ReadFileResponse {
            checkpoint,
            file: entry.map(Into::into),
            data,
        })
        .await
    }

    async fn glob_files(
        &self,
        request: Request<v1::GlobFilesRequest>,
    ) -> Reply<BoxStream<v1::GlobFilesResponse>> {
        let asked = request.into_inner();
        let (path, limit) = (path(&asked.path)?, limit(asked.limit));
        ApiError::check_limit("the pattern's length", asked.pattern.len(), MAX_PATTERN_BYTES)?;
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let glob = move |tree: &FileTree, out: &_| {
            files::glob(tree, &path, &asked.pattern, !asked.include_ignored, limit, out)
        };
        self.batches(source, glob, |checkpoint, batch| {
            let (entries, truncated) = untruncated(batch);
            v1::GlobFilesResponse { checkpoint, entries, truncated }
        })
        .await
    }

    async fn grep_files(
        &self,
        request: Request<v1::GrepFilesRequest>,
    ) -> Reply<BoxStream<v1::GrepFilesResponse>> {
        let asked = request.into_inner();
        let (path, context) = (path(&asked.path)?, asked.context as usize);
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
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let grep = move |tree: &FileTree, out: &_| files::grep(tree, &path, &grep, out);
        self.batches(source, grep, |checkpoint, batch| {
            let (lines, truncated) = untruncated(batch);
            v1::GrepFilesResponse { checkpoint, lines, truncated }
        })
        .await
    }

    async fn download_tree(
        &self,
        request: Request<v1::DownloadTreeRequest>,
    ) -> Reply<BoxStream<v1::DownloadTreeResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let source = self.registry.files(&asked.r#ref.parse()?).await?;
        let pack =
            move |tree: &FileTree, out: &_| files::pack(tree, &path, asked.skip_ignored, out);
        self.pieces(source, pack, |checkpoint, data| v1::DownloadTreeResponse { checkpoint, data })
            .await
    }

    async fn watch_files(
        &self,
        request: Request<v1::WatchFilesRequest>,
    ) -> Reply<BoxStream<v1::WatchFilesResponse>> {
        let asked = request.into_inner();
        let path = path(&asked.path)?;
        let scope = WalkScope { depth: depth(asked.depth)?, skip_ignored: !asked.include_ignored };
        let source = self.registry.live_files(&asked.r#ref.parse()?).await?;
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
        Ok(self.presence.during(responses).into())
    }

    async fn write_file(
        &self,
        request: Request<Streaming<v1::WriteFileRequest>>,
    ) -> Reply<v1::WriteFileResponse> {
        let mut rest = request.into_inner();
        let asked = first_of(&mut rest).await?;
        let (path, reference) = (path(&asked.path)?, asked.r#ref.parse()?);
        let (mode, default_mode) = (mode(asked.mode)?, mode(asked.default_mode)?);
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let pieces = upload((asked.data, asked.last), rest, |it| (it.data, it.last));
        let write = move |tree: &FileTree| {
            files::write(tree, &path, mode, default_mode, files::upload_reader(tree, pieces))
        };
        let file = self.registry.change_files(&reference, variables, write).await?;
        Ok(v1::WriteFileResponse { file: Some(file.into()) }.into())
    }

    async fn upload_tree(
        &self,
        request: Request<Streaming<v1::UploadTreeRequest>>,
    ) -> Reply<v1::UploadTreeResponse> {
        let mut rest = request.into_inner();
        let asked = first_of(&mut rest).await?;
        let (path, reference) = (path(&asked.path)?, asked.r#ref.parse()?);
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let pieces = upload((asked.data, asked.last), rest, |it| (it.data, it.last));
        let unpack =
            move |tree: &FileTree| files::unpack(tree, &path, files::upload_reader(tree, pieces));
        let done = self.registry.change_files(&reference, variables, unpack).await?;
        Ok(v1::UploadTreeResponse { files: done.files, bytes: done.bytes }.into())
    }

    async fn edit_file(
        &self,
        request: Request<v1::EditFileRequest>,
    ) -> Reply<v1::EditFileResponse> {
        let asked = request.into_inner();
        let (path, reference) = (path(&asked.path)?, asked.r#ref.parse()?);
        inbound::check_message("the text to replace", asked.old_text.len())?;
        if asked.old_text.is_empty() {
            let fix = "Give text that is in the file once, or write the whole file.";
            return Err(ApiError::invalid("the text to replace is empty", fix).into());
        }
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let edit =
            move |tree: &FileTree| files::edit(tree, &path, &asked.old_text, &asked.new_text);
        let file = self.registry.change_files(&reference, variables, edit).await?;
        Ok(v1::EditFileResponse { file: Some(file.into()) }.into())
    }

    async fn make_directory(
        &self,
        request: Request<v1::MakeDirectoryRequest>,
    ) -> Reply<v1::MakeDirectoryResponse> {
        let asked = request.into_inner();
        let (path, reference) = (path(&asked.path)?, asked.r#ref.parse()?);
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let make = move |tree: &FileTree| files::make_directory(tree, &path, asked.parents);
        let file = self.registry.change_files(&reference, variables, make).await?;
        Ok(v1::MakeDirectoryResponse { file: Some(file.into()) }.into())
    }

    async fn move_file(
        &self,
        request: Request<v1::MoveFileRequest>,
    ) -> Reply<v1::MoveFileResponse> {
        let asked = request.into_inner();
        let (from, to) = (path(&asked.path)?, path(&asked.destination)?);
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let rename = move |tree: &FileTree| files::rename(tree, &from, &to, asked.overwrite);
        let file = self.registry.change_files(&asked.r#ref.parse()?, variables, rename).await?;
        Ok(v1::MoveFileResponse { file: Some(file.into()) }.into())
    }

    async fn remove_file(
        &self,
        request: Request<v1::RemoveFileRequest>,
    ) -> Reply<v1::RemoveFileResponse> {
        let asked = request.into_inner();
        let (path, reference) = (path(&asked.path)?, asked.r#ref.parse()?);
        let variables = inbound::variables(asked.variables, asked.ambient_variables)?;
        let remove =
            move |tree: &FileTree| files::remove(tree, &path, asked.recursive, asked.missing_ok);
        self.registry.change_files(&reference, variables, remove).await?;
        Ok(v1::RemoveFileResponse {}.into())
    }
}

impl Api {
    /// Responds with as many items at once as are ready, and once even if there are none.
    async fn batches<T: Send + 'static, R: Send + 'static>(
        &self,
        source: FileSource,
        work: impl FnOnce(&FileTree, &StreamSender<T>) -> Result<()> + Send + 'static,
        respond: fn(String, Vec<T>) -> R,
    ) -> Reply<BoxStream<R>> {
        let (_present, checkpoint) = (self.presence.enter(), source.checkpoint());
        let respond = move |batch: Vec<Result<T>>| {
            Ok(respond(checkpoint.clone(), batch.into_iter().collect::<Result<_>>()?))
        };
        let mut batches = source.stream(BATCH, work).ready_chunks(BATCH);
        let first = respond(batches.next().await.unwrap_or_default())?;
        Ok(self.presence.during(stream::iter([Ok(first)]).chain(batches.map(respond))).into())
    }

    /// Responds with each item. A failure before the first is the call's, which a client may retry.
    async fn pieces<T: Send + 'static, R: Send + 'static>(
        &self,
        source: FileSource,
        work: impl FnOnce(&FileTree, &StreamSender<T>) -> Result<()> + Send + 'static,
        respond: fn(String, T) -> R,
    ) -> Reply<BoxStream<R>> {
        let (_present, checkpoint) = (self.presence.enter(), source.checkpoint());
        let mut pieces = source.stream(PIECES_AHEAD, work);
        let first = pieces.next().await.transpose()?;
        let pieces = stream::iter(first.map(Ok)).chain(pieces);
        Ok(self.presence.during(pieces.map(move |it| Ok(respond(checkpoint.clone(), it?)))).into())
    }
}

async fn first_of<T>(requests: &mut Streaming<T>) -> Result<T, Status> {
    let none = || ApiError::invalid("the upload has no request", "Send at least one.").into();
    requests.message().await?.ok_or_else(none)
}

/// Each piece of an upload, and whether it is the last. They end early if the client's stream fails.
fn upload<T>(
    first: (Bytes, bool),
    rest: Streaming<T>,
    piece: fn(T) -> (Bytes, bool),
) -> impl Stream<Item = (Bytes, bool)> {
    stream::iter([first]).chain(rest.scan((), move |(), next| ready(next.ok().map(piece))))
}
