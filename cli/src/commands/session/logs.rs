//! `session logs`: tells what happened in a session, and may follow it.

use std::{collections::VecDeque, mem, process::ExitCode, time::Duration};

use agentd_client::v1::{AttachRequest, Session, event::Kind};
use tokio::time::timeout;

use super::Target;
use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    output::{
        narrative::{Line, Narrative},
        text,
    },
    route::{Daemon, Events},
    stdio::{self, Piece, Reader},
};

/// The most lines that `--tail` holds in memory.
const MAX_TAIL: i64 = 100_000;
/// How long a line without an end is held back while following.
const PARTIAL_LINE_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    /// Wait for more, through sleeps and wakes, until the session has ended
    #[arg(short, long)]
    follow: bool,
    /// Start with only the last N lines
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MAX_TAIL))]
    tail: Option<u32>,
}

impl Logs {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        CtrlC::ends(async { self.tell(globals).await.map(|_| ExitCode::SUCCESS) }).await
    }

    async fn tell(self, globals: &Globals) -> Result<Reader, CliError> {
        let (daemon, reference) = self.target.reach(globals).await?;
        let session = daemon.client.get_session(&reference).await?;
        let mut printer = match (globals.json, self.follow) {
            (false, _) => Printer::Text,
            (true, true) => Printer::JsonLines,
            (true, false) => Printer::JsonArray { is_open: false },
        };
        let (mut lines, cursor) = match self.tail {
            Some(count) => tail(&daemon, &session, count as usize).await?,
            None => (Vec::new(), 0),
        };
        if self.follow || self.tail.is_none() {
            let mut attachment = attach(&daemon, &session, cursor, self.follow);
            let mut narrative = Narrative::new(&session);
            loop {
                if printer.print(&lines).await? == Reader::Gone {
                    return Ok(Reader::Gone);
                }
                let next = match self.follow && narrative.is_mid_line() {
                    true => timeout(PARTIAL_LINE_WAIT, attachment.next()).await.ok(),
                    false => Some(attachment.next().await),
                };
                lines = match next.transpose()? {
                    Some(Some(events)) => narrative.take(events),
                    Some(None) => break,
                    None => narrative.finish(),
                };
            }
            lines = narrative.finish();
        }
        printer.print(&lines).await?;
        printer.close().await
    }
}

fn attach(daemon: &Daemon, session: &Session, after: u64, follow: bool) -> Events {
    daemon.attach(AttachRequest {
        r#ref: session.r#ref.clone(),
        after,
        follow,
        ..Default::default()
    })
}

/// The last `count` lines, and the cursor after them. It reads from ever further back, until it has
/// a line to spare, since the first may have lost its start.
async fn tail(
    daemon: &Daemon,
    session: &Session,
    count: usize,
) -> Result<(Vec<Line>, u64), CliError> {
    let mut span = 64 + 4 * count as u64;
    loop {
        let after = session.last_seq.saturating_sub(span);
        let (mut attachment, mut narrative) =
            (attach(daemon, session, after, false), Narrative::new(session));
        let (mut kept, mut has_spare) = (VecDeque::new(), false);
        let mut keep = |lines: Vec<Line>| {
            kept.extend(lines);
            has_spare |= kept.len() > count;
            kept.drain(..kept.len().saturating_sub(count));
        };
        while let Some(mut events) = attachment.next().await? {
            // It only says that the guessed cursor fell among numbers that a crash skipped.
            events.retain(|event| !matches!(event.kind, Some(Kind::Rewind(_))));
            keep(narrative.take(events));
        }
        keep(narrative.finish());
        if has_spare || after == 0 {
            return Ok((kept.into(), attachment.cursor()));
        }
        span = span.saturating_mul(16);
    }
}

enum Printer {
    Text,
    JsonLines,
    JsonArray { is_open: bool },
}

impl Printer {
    async fn print(&mut self, lines: &[Line]) -> Result<Reader, CliError> {
        let mut printed = String::new();
        for line in lines {
            printed += &match self {
                Self::Text => format!("{line}\n"),
                Self::JsonLines => text::json(&line.json()) + "\n",
                Self::JsonArray { is_open } => {
                    let separator = if mem::replace(is_open, true) { ',' } else { '[' };
                    format!("{separator}{}", text::json(&line.json()))
                }
            };
        }
        stdio::write(vec![Piece::Stdout(printed.into())]).await
    }

    async fn close(self) -> Result<Reader, CliError> {
        let Self::JsonArray { is_open } = self else { return Ok(Reader::Present) };
        stdio::write(vec![Piece::Stdout(if is_open { "]\n" } else { "[]\n" }.into())]).await
    }
}
