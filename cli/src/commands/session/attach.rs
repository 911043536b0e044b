//! `session attach`: replays a session's output or events and follows them, or joins its terminal.

use std::process::ExitCode;

use agentd_client::v1::{AttachRequest, Event, Session, TerminalSize, event::Kind};

use super::Target;
use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    output::{event, text, transcript::Transcript},
    route::Daemon,
    stdio::{self, Piece, Reader},
    terminal::{self, AgentTerminal, Ending, Screen},
};

/// From how many of the latest events a terminal's screen is worked out.
const SCREEN_EVENTS: u64 = 50_000;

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
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        CtrlC::ends(self.attach(globals)).await
    }

    async fn attach(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (daemon, r#ref) = Daemon::reach(globals, &self.target.reference).await?;
        if self.from.is_none() && !self.no_follow && !self.events && terminal::is_present() {
            let session = daemon.client.get_session(&r#ref).await?;
            if let Some(size) = session.terminal {
                return join(&daemon.waker(&r#ref).await?, &session, size).await;
            }
        }
        let mut attachment = daemon.attach(AttachRequest {
            r#ref,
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
        Ok(ExitCode::SUCCESS)
    }
}

async fn join(
    daemon: &Daemon,
    session: &Session,
    size: TerminalSize,
) -> Result<ExitCode, CliError> {
    let (client, r#ref) = (&daemon.client, &session.r#ref);
    let request =
        |after, follow| AttachRequest { r#ref: r#ref.clone(), after, follow, owner: false };
    let mut past = daemon.attach(request(session.last_seq.saturating_sub(SCREEN_EVENTS), false));
    let mut screen = Screen::new(size);
    while let Some(events) = past.next().await? {
        for event in events {
            if let Some(Kind::Stdout(data)) = event.kind {
                screen.feed(&data);
            }
        }
    }
    let (variables, mut ambient) = daemon.wake_variables(session);
    ambient.extend([terminal::kind()]);
    let input = client.input(r#ref)?.with_variables(variables, ambient);
    let mut remote = AgentTerminal::new(client, r#ref, daemon.attach(request(past.cursor(), true)));
    match terminal::relay(&mut remote, input, Some(screen)).await? {
        Ending::Ended => stdio::notice("the session has ended").await.map(|()| ExitCode::SUCCESS),
        Ending::Left(status) => remote.say_how_to_join().await.map(|()| status),
    }
}

fn json_lines(events: &[Event]) -> Vec<Piece> {
    let lines: String = events.iter().map(|one| text::json(&event::json(one)) + "\n").collect();
    vec![Piece::Stdout(lines.into())]
}
