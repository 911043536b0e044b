//! `fs watch`.

use std::{path::PathBuf, process::ExitCode};

use agentd_client::v1::{FileEvent, WatchFilesRequest};
use serde_json::json;

use super::{Target, remote};
use crate::{
    CliError, Globals,
    exit::BROKEN_PIPE,
    output::{
        file::{event_json, event_text},
        text,
    },
    stdio::{self, Piece, Reader},
};

#[derive(Debug, clap::Args)]
pub struct Watch {
    #[command(flatten)]
    target: Target,
    /// The directory
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Watch only this many levels
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Also watch .git and what .gitignore files name
    #[arg(long)]
    include_ignored: bool,
}

impl Watch {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref) = self.target.reach(globals).await?;
        let (path, depth) = (remote(&self.path), self.depth.unwrap_or(0));
        let request =
            WatchFilesRequest { r#ref, path, depth, include_ignored: self.include_ignored };
        let mut replies = client.watch_files(request).await?;
        match globals.json {
            true => stdio::print_json(json!({ "kind": "ready" })).await?,
            false => stdio::notice("watching").await?,
        }
        let line = |event: &FileEvent| match globals.json {
            true => text::json(&event_json(event)) + "\n",
            false => event_text(event) + "\n",
        };
        while let Some(reply) = replies.next().await? {
            let lines: String = reply.events.iter().map(line).collect();
            if stdio::write(vec![Piece::Stdout(lines.into())]).await? == Reader::Gone {
                return Ok(BROKEN_PIPE.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
