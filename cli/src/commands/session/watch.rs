//! `session watch`: prints the daemon's sessions, then a line for each change.

use std::{process::ExitCode, time::SystemTime};

use super::selection::Selection;
use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    output::{sighting, text},
    route::Daemon,
    stdio::{self, Piece, Reader},
};

#[derive(Debug, clap::Args)]
pub struct Watch {
    #[command(flatten)]
    selection: Selection,
}

impl Watch {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        CtrlC::ends(self.follow(globals)).await
    }

    async fn follow(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let filter = self.selection.filter()?;
        let mut watch = Daemon::connect(globals).await?.client.watch_sessions(filter);
        loop {
            let (entry, now) = (watch.next().await?, SystemTime::now());
            let line = match globals.json {
                true => text::json(&sighting::json(&entry, now)),
                false => sighting::text(&entry, now),
            };
            if stdio::write(vec![Piece::Stdout((line + "\n").into())]).await? == Reader::Gone {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
