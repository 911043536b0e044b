//! `fs cat`: a file's bytes as they are, except on a terminal.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use agentd_client::{Client, v1::ReadFileRequest};
use bytes::Bytes;

use super::{Target, remote};
use crate::{
    CliError, Globals,
    exit::BROKEN_PIPE,
    output::{
        file::escaped,
        text::{self, Characters},
    },
    stdio::{self, Piece, Reader},
};

#[derive(Debug, clap::Args)]
pub struct Cat {
    #[command(flatten)]
    target: Target,
    /// The file
    path: PathBuf,
    /// Skip this many bytes
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: u64,
    /// Print at most this many bytes
    #[arg(long, value_name = "N")]
    length: Option<u64>,
}

impl Cat {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref) = self.target.reach(globals).await?;
        let Self { offset, length, .. } = self;
        print(&client, ReadFileRequest { r#ref, path: remote(&self.path), offset, length }).await
    }
}

pub async fn print(client: &Client, request: ReadFileRequest) -> Result<ExitCode, CliError> {
    let mut replies = client.read_file(request).await?;
    let mut screen = io::stdout().is_terminal().then(Characters::default);
    while let Some(reply) = replies.next().await? {
        let data = match &mut screen {
            Some(screen) => show(screen, &reply.data),
            None => reply.data,
        };
        if stdio::write(vec![Piece::Stdout(data)]).await? == Reader::Gone {
            return Ok(BROKEN_PIPE.into());
        }
    }
    let rest = screen.map(|screen| Piece::Stdout(escaped(&screen.held, text::lines).into()));
    stdio::write(rest.into_iter().collect()).await?;
    Ok(ExitCode::SUCCESS)
}

fn show(screen: &mut Characters, data: &[u8]) -> Bytes {
    escaped(&screen.whole(data), text::lines).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_span_pieces_and_an_escape_is_only_shown() {
        let mut screen = Characters::default();
        let shown = [&b"a\n\xc3"[..], b"\xa9\xff\x1b[2J"].map(|piece| show(&mut screen, piece));
        assert_eq!(shown.concat(), "a\né\\xff\\u{1b}[2J".as_bytes());
    }
}
