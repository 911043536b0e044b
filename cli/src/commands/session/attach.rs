//! `session attach`: replays a session's output or events, and follows them.

use std::process::ExitCode;

use agentd_client::v1::{AttachRequest, Event};

use super::Target;
use crate::{
    Globals, Refusal,
    ctrl_c::{CtrlC, INTERRUPTED},
    output::{event, transcript::Transcript},
    route::Daemon,
    stdio::{self, Piece, Reader},
};

#[derive(Debug, clap::Args)]
pub struct Attach {
    #[command(flatten)]
    target: Target,
    /// Start at this event [default: the first]
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// Stop at the present
    #[arg(long)]
    no_follow: bool,
    /// Print one JSON object for each event, in place of the agent's output
    #[arg(long)]
    events: bool,
}

impl Attach {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, Refusal> {
        match CtrlC::listen()?.or(self.replay(globals)).await.transpose()? {
            Some(()) => Ok(ExitCode::SUCCESS),
            None => Ok(INTERRUPTED.into()),
        }
    }

    async fn replay(self, globals: &Globals) -> Result<(), Refusal> {
        let mut attachment = Daemon::connect(globals).await?.client.attach(AttachRequest {
            r#ref: self.target.reference,
            after: self.from.unwrap_or(0).saturating_sub(1),
            follow: !self.no_follow,
            owner: false,
        });
        let mut transcript = Transcript::default();
        while let Some(events) = attachment.next().await? {
            let pieces = if self.events { json_lines(&events) } else { transcript.take(events) };
            if stdio::write(pieces).await? == Reader::Gone {
                break;
            }
        }
        Ok(())
    }
}

fn json_lines(events: &[Event]) -> Vec<Piece> {
    let lines: String = events.iter().map(|one| format!("{}\n", event::json(one))).collect();
    vec![Piece::Stdout(lines.into())]
}
