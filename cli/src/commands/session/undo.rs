//! `session undo`: takes back the last turn, and says what that changed and how to redo it.

use agentd_client::{
    Client,
    v1::{
        Change, DiffCheckpointsRequest, HibernateSessionRequest, Mode, State, UndoTurnRequest,
        UndoTurnResponse,
    },
};
use agentd_gateway::Daemon;
use serde_json::{Value, json};

use crate::{
    CliError, Globals,
    commands::session_arg::SessionArg,
    output::{
        change, non_empty,
        text::{escape_line, headline},
    },
    progress::SessionProgress,
    stdio,
};

/// How many changed paths are listed. `session diff` lists them all.
const MAX_LISTED: usize = 100;

#[derive(Debug, clap::Args)]
pub struct Undo {
    #[command(flatten)]
    session: SessionArg,
    /// Also take back the paths that have changed again since. They are saved first
    #[arg(long)]
    overwrite: bool,
    /// Bring back the turn that was last undone
    #[arg(long)]
    redo: bool,
}

/// What an undo has done to the workspace.
#[derive(Default)]
struct Changes {
    listed: Vec<Change>,
    /// How many further paths there are, outside `.git`.
    omitted: usize,
    has_repository: bool,
}

impl Undo {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, reference) = self.session.connect(globals).await?;
        let session = daemon.client.get_session(&reference).await?;
        let mut client = daemon.client;
        if session.sandbox.is_some()
            && session.mode() == Mode::Rpc
            && session.state() == State::Idle
        {
            // The container goes once the session sleeps, so the daemon outside it does the undo.
            client
                .hibernate_session(HibernateSessionRequest {
                    r#ref: reference.clone(),
                    force: false,
                })
                .await?;
            client = Daemon::connect(globals).await?.client;
        }
        let request = UndoTurnRequest {
            r#ref: reference.clone(),
            overwrite: self.overwrite,
            redo: self.redo,
        };
        let undone =
            SessionProgress::new(&client, &reference).during(client.undo_turn(request)).await?;
        let changes = list_changes(&client, &reference, &undone).await?;
        let redo = (!self.redo).then(|| format!("agentd session undo {reference} --redo"));
        if !globals.json {
            return stdio::print(text(&reference, &undone, &changes, redo.as_deref())).await;
        }
        stdio::print_json(json!({
            "ref": reference,
            "message": non_empty(&undone.message),
            "savedAs": undone.saved_as,
            "checkpoint": undone.checkpoint,
            "changes": changes.listed.iter().map(change::json).collect::<Value>(),
            "omittedChanges": changes.omitted,
            "changedRepository": changes.has_repository,
            "redo": redo,
        }))
        .await
    }
}

async fn list_changes(
    client: &Client,
    reference: &str,
    undone: &UndoTurnResponse,
) -> Result<Changes, CliError> {
    let request = DiffCheckpointsRequest {
        r#ref: reference.into(),
        from: undone.saved_as.clone(),
        to: undone.checkpoint.clone(),
    };
    let mut replies = client.diff_checkpoints(request).await?;
    let mut changes = Changes::default();
    while let Some(reply) = replies.next().await? {
        for change in reply.changes {
            if change.path.starts_with(b".git/") {
                changes.has_repository |= change.path != b".git/index"[..];
            } else if changes.listed.len() < MAX_LISTED {
                changes.listed.push(change);
            } else {
                changes.omitted += 1;
            }
        }
    }
    Ok(changes)
}

/// `redo` is the command that redoes the turn. It is None if this was a redo.
fn text(
    reference: &str,
    undone: &UndoTurnResponse,
    changes: &Changes,
    redo: Option<&str>,
) -> String {
    let verb = if redo.is_some() { "Undid" } else { "Redid" };
    let mut lines = vec![match non_empty(&undone.message) {
        Some(message) => format!("{verb} \"{}\".", escape_line(&headline(message))),
        None => format!("{verb} the last turn."),
    }];
    lines.extend(changes.listed.iter().map(|change| format!("  {}", change::text(change))));
    if changes.omitted > 0 {
        let UndoTurnResponse { saved_as, checkpoint, .. } = undone;
        lines.push(format!(
            "  and {} more: agentd session diff {reference} {saved_as} {checkpoint}",
            changes.omitted
        ));
    }
    if changes.has_repository {
        lines.push("  modified  .git/".into());
    } else if changes.listed.is_empty() {
        lines.push("  It had changed no files.".into());
    }
    lines.extend(redo.map(|redo| format!("To redo it: {redo}")));
    lines.join("\n")
}
