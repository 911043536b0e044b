//! Joins this process's stdin, stdout, stderr and exit status to a command's.

use std::process::ExitCode;

use agentd_client::{
    Client, ExecOutput,
    v1::{ExecExit, exec_event::Kind},
};

use crate::{
    CliError, exit,
    output::text::one_line,
    stdio::{self, Piece, Reader},
    terminal::{self, CommandTerminal, Ending, Screen},
};

/// The exit status after a time-out, as with `timeout(1)`.
const TIMED_OUT: u8 = 124;

pub struct Foreground<'a> {
    pub client: &'a Client,
    pub reference: &'a str,
    pub id: &'a str,
}

/// Why the output stopped.
pub enum Copied {
    Ended(ExecExit),
    /// It was not followed, or the command is a service that waits for a wake.
    UpToNow,
    ReaderGone,
}

impl Foreground<'_> {
    /// Passes input and output until the command ends. Gives `None` if nobody reads stdout any more.
    pub async fn on_pipes(&self, output: ExecOutput) -> Result<Option<ExitCode>, CliError> {
        let copied = tokio::select! {
            copied = copy(output) => copied?,
            Err(refusal) = self.relay_input() => return Err(refusal),
        };
        match copied {
            Copied::Ended(exit) => report(Some(exit)).await.map(Some),
            Copied::UpToNow => report(None).await.map(Some),
            Copied::ReaderGone => Ok(None),
        }
    }

    /// Joins the command's terminal until it ends or the user leaves.
    pub async fn on_terminal(
        &self,
        output: ExecOutput,
        past: Option<Screen>,
    ) -> Result<ExitCode, CliError> {
        let Self { client, reference, id } = *self;
        let mut remote = CommandTerminal::new(client, reference, id, output);
        match terminal::relay(&mut remote, client.exec_input(reference, id)?, past).await? {
            Ending::Ended => report(remote.exit).await,
            Ending::Left(status) => {
                let again = one_line(&format!("agentd exec attach {reference} {id}"));
                stdio::notice(format!("detached. Join again with: {again}")).await?;
                Ok(status)
            }
        }
    }

    async fn relay_input(&self) -> Result<(), CliError> {
        let mut input = self.client.exec_input(self.reference, self.id)?;
        let passed = loop {
            match stdio::read().await {
                Ok(Some(data)) => {
                    if let Err(error) = input.write(data).await {
                        break Err(error);
                    }
                }
                Ok(None) => break input.close().await,
                Err(refusal) => {
                    // `nohup` leaves such a stdin. The command must still see its input end.
                    stdio::notice(refusal).await?;
                    break input.close().await;
                }
            }
        };
        match passed {
            Err(error) if error.is_retryable() => Err(error.into()),
            // As in a pipeline, a command need not read all of its input.
            _ => Ok(()),
        }
    }
}

/// Writes a command's output to this process's.
pub async fn copy(mut output: ExecOutput) -> Result<Copied, CliError> {
    let mut copied = Copied::UpToNow;
    while let Some(events) = output.next().await? {
        let pieces = events.into_iter().filter_map(|event| match event.kind? {
            Kind::Stdout(data) => Some(Piece::Stdout(data)),
            Kind::Stderr(data) => Some(Piece::Stderr(data)),
            Kind::Gap(bytes) => {
                Some(Piece::notice(format!("output is missing: {bytes} bytes are no longer kept")))
            }
            Kind::Ended(exit) => {
                copied = Copied::Ended(exit);
                None
            }
            _ => None,
        });
        if stdio::write(pieces.collect()).await? == Reader::Gone {
            return Ok(Copied::ReaderGone);
        }
    }
    Ok(copied)
}

/// Says why the command ended, unless it did so by itself.
pub async fn report(exit: Option<ExecExit>) -> Result<ExitCode, CliError> {
    let Some(exit) = exit else {
        return Err(CliError::new(
            "SESSION_ENDED",
            "the command's output ended without an exit status",
            "See `agentd exec list` and `agentd session inspect` for what happened.",
        ));
    };
    if exit.timed_out {
        stdio::notice("the command timed out, and was killed with all that it started").await?;
    } else if !exit.cause.is_empty() {
        stdio::notice(format!("the command was ended: {}", one_line(&exit.cause))).await?;
    }
    Ok(exit_status(&exit))
}

pub fn exit_status(exit: &ExecExit) -> ExitCode {
    if exit.timed_out {
        return TIMED_OUT.into();
    }
    exit::like(exit.exit_code)
}
