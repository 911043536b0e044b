//! `fs get`: downloads a file or a directory.

use std::{
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use agentd_client::{Replies, v1};
use agentd_tar::UnpackTotals;
use bytes::Bytes;
use futures_util::stream;
use serde_json::json;
use tokio::{sync::mpsc, task::spawn_blocking};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{
    Target, cat, done,
    local_write::{write_directory, write_file},
    remote,
};
use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    exit::{BROKEN_PIPE, INTERRUPTED},
    output::present,
    stdio::{self, Piece, Reader},
};

const PIECES_AHEAD: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Get {
    #[command(flatten)]
    target: Target,
    /// A file or a directory in the workspace
    path: PathBuf,
    /// Where to put it, or - for stdout, where a directory is a tar [default: its name]
    local: Option<PathBuf>,
    /// Leave out .git and what .gitignore files name
    #[arg(long)]
    skip_ignored: bool,
}

impl Get {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let name = self.path.file_name().map(PathBuf::from);
        let mut local = (self.local.or_else(|| Some(Path::new(".").join(name.as_ref()?))))
            .ok_or_else(|| CliError::invalid("it has no name", "Give LOCAL too."))?;
        let is_stdout = local == Path::new("-");
        if is_stdout && globals.json {
            let fix = "Drop --json, or name a file.";
            return Err(CliError::invalid("stdout cannot carry both a file and JSON", fix));
        }
        let ((client, r#ref), path) = (self.target.reach(globals).await?, remote(&self.path));
        let stat = v1::StatFileRequest { r#ref: r#ref.clone(), path: path.clone(), follow: true };
        let v1::StatFileResponse { checkpoint, file } = client.stat_file(stat).await?;
        let found = file.unwrap_or_default();
        let saved = if found.kind() == v1::FileKind::Directory {
            let request = v1::DownloadTreeRequest { r#ref, path, skip_ignored: self.skip_ignored };
            let replies = client.download_tree(request).await?;
            if is_stdout {
                return print_archive(replies).await;
            }
            save(replies, |reply| reply.data, local, |path, tar| write_directory(path, tar)).await?
        } else {
            let request = v1::ReadFileRequest { r#ref, path, ..Default::default() };
            if is_stdout {
                return cat::print(&client, request).await;
            }
            let is_directory = local.as_os_str().as_encoded_bytes().ends_with(b"/")
                || tokio::fs::metadata(&local).await.is_ok_and(|it| it.is_dir());
            local.extend(name.filter(|_| is_directory));
            let write =
                move |path: &_, contents: &mut dyn Read| write_file(path, found.mode, contents);
            save(client.read_file(request).await?, |reply| reply.data, local, write).await?
        };
        let Some(UnpackTotals { files, bytes }) = saved else { return Ok(INTERRUPTED.into()) };
        let checkpoint = present(&checkpoint);
        done(json!({ "checkpoint": checkpoint, "files": files, "bytes": bytes }), globals).await
    }
}

async fn print_archive(
    mut replies: Replies<v1::DownloadTreeResponse>,
) -> Result<ExitCode, CliError> {
    if io::stdout().is_terminal() {
        let fix = "Pipe or redirect stdout, or name a directory.";
        return Err(CliError::invalid("an archive cannot be written to a terminal", fix));
    }
    while let Some(reply) = replies.next().await? {
        if stdio::write(vec![Piece::Stdout(reply.data)]).await? == Reader::Gone {
            return Ok(BROKEN_PIPE.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Has `write` read the replies on a thread. It always gets to clean up, after Ctrl-C too, which
/// gives None.
async fn save<R>(
    mut replies: Replies<R>,
    data: fn(R) -> Bytes,
    path: PathBuf,
    write: impl FnOnce(&Path, &mut dyn Read) -> io::Result<UnpackTotals> + Send + 'static,
) -> Result<Option<UnpackTotals>, CliError> {
    let (mut ctrl_c, action) = (CtrlC::listen()?, format!("write {}", path.display()));
    let (sender, mut pieces) = mpsc::channel::<io::Result<Bytes>>(PIECES_AHEAD);
    let pieces = stream::poll_fn(move |context| pieces.poll_recv(context));
    let mut contents = SyncIoBridge::new(StreamReader::new(pieces));
    let writer = spawn_blocking(move || write(&path, &mut contents));
    let feed = async {
        while let Some(reply) = replies.next().await?
            && sender.send(Ok(data(reply))).await.is_ok()
        {}
        Ok::<_, CliError>(())
    };
    let fed = ctrl_c.or(feed).await;
    if !matches!(fed, Some(Ok(()))) {
        sender.send(Err(io::ErrorKind::UnexpectedEof.into())).await.ok();
    }
    drop(sender);
    let written = writer.await.unwrap_or_else(|panic| Err(panic.into()));
    fed.transpose()?.map(|()| written.map_err(|cause| CliError::system(&action, cause))).transpose()
}
