//! Prints a chat. Everything that the agent says is escaped, so that it cannot control the
//! terminal.

use agentd_client::v1::{Approval, Outcome, ToolCall, event::Kind};

use crate::{
    CliError,
    output::text::{escape_line, escape_lines, truncate},
    stdio::{self, StdoutState},
};

/// How much of a tool call's arguments its line shows. An approval shows them all.
const MAX_ARGUMENT_COLUMNS: usize = 200;

#[derive(Default)]
pub struct ChatPrinter {
    mid_line: bool,
}

impl ChatPrinter {
    pub async fn show(&mut self, event: &Kind) -> Result<(), CliError> {
        match event {
            Kind::Text(text) => self.write(escape_lines(text)).await,
            Kind::ToolCall(call) => {
                self.end_line().await?;
                self.write(tool_line(call)).await
            }
            Kind::MessageRetired(turn) => match turn.outcome() {
                Outcome::Failed => {
                    self.print_note(&format!("The turn failed: {}", turn.error)).await
                }
                Outcome::Interrupted => self.print_note("The turn was interrupted.").await,
                Outcome::Done | Outcome::Unspecified => self.end_line().await,
            },
            Kind::Gap(_) => self.print_note("Some of the answer is no longer kept.").await,
            Kind::Rewind(_) => self.print_note("The daemon crashed, so the turn may repeat.").await,
            _ => Ok(()),
        }
    }

    pub async fn ask(&mut self, approval: &Approval) -> Result<(), CliError> {
        self.print_note(&format!("Approval needed: {} {}", approval.title, approval.detail)).await
    }

    /// Prints a line on stderr.
    pub async fn print_note(&mut self, text: &str) -> Result<(), CliError> {
        self.end_line().await?;
        stdio::print_stderr(escape_line(text)).await
    }

    pub async fn end_line(&mut self) -> Result<(), CliError> {
        if self.mid_line { self.write("\n".into()).await } else { Ok(()) }
    }

    async fn write(&mut self, text: String) -> Result<(), CliError> {
        self.mid_line = text.chars().last().map_or(self.mid_line, |last| last != '\n');
        match stdio::write_stdout(text).await? {
            StdoutState::Open => Ok(()),
            StdoutState::Closed => Err(CliError::system("write to stdout", "nothing reads it")),
        }
    }
}

fn tool_line(ToolCall { name, arguments }: &ToolCall) -> String {
    escape_line(&format!("[{name}] {}", truncate(arguments, MAX_ARGUMENT_COLUMNS))) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_call_is_one_short_escaped_line() {
        let line = tool_line(&ToolCall { name: "a\n\x1b".into(), arguments: "é".repeat(201) });
        assert_eq!(line, format!("[a\\n\\u{{1b}}] {}...\n", "é".repeat(200)));
    }
}
