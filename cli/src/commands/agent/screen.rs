//! What a chat shows. Nothing that the agent says can steer the terminal.

use agentd_client::v1::{Approval, Outcome, ToolCall, event::Kind};

use crate::{
    CliError,
    output::text::{clip, lines, one_line},
    stdio::{self, Piece, Reader},
};

/// How much of a tool call's arguments its line shows. An approval shows them all.
const MAX_ARGUMENT_CHARS: usize = 200;

#[derive(Default)]
pub struct Screen {
    mid_line: bool,
}

impl Screen {
    pub async fn show(&mut self, event: &Kind) -> Result<(), CliError> {
        match event {
            Kind::Text(text) => self.write(lines(text)).await,
            Kind::ToolCall(call) => {
                self.end_line().await?;
                self.write(tool_line(call)).await
            }
            Kind::MessageRetired(turn) => match turn.outcome() {
                Outcome::Failed => self.remark(&format!("The turn failed: {}", turn.error)).await,
                Outcome::Interrupted => self.remark("The turn was interrupted.").await,
                Outcome::Done | Outcome::Unspecified => self.end_line().await,
            },
            Kind::Gap(_) => self.remark("Some of the answer is no longer kept.").await,
            Kind::Rewind(_) => self.remark("The daemon crashed, so the turn may repeat.").await,
            _ => Ok(()),
        }
    }

    pub async fn ask(&mut self, approval: &Approval) -> Result<(), CliError> {
        self.remark(&format!("Approval needed: {} {}", approval.title, approval.detail)).await
    }

    /// Says something on a line of stderr.
    pub async fn remark(&mut self, text: &str) -> Result<(), CliError> {
        self.end_line().await?;
        stdio::remark(one_line(text)).await
    }

    pub async fn end_line(&mut self) -> Result<(), CliError> {
        if self.mid_line { self.write("\n".into()).await } else { Ok(()) }
    }

    async fn write(&mut self, text: String) -> Result<(), CliError> {
        self.mid_line = text.chars().last().map_or(self.mid_line, |last| last != '\n');
        match stdio::write(vec![Piece::Stdout(text.into())]).await? {
            Reader::Present => Ok(()),
            Reader::Gone => Err(CliError::system("write to stdout", "nothing reads it")),
        }
    }
}

fn tool_line(ToolCall { name, arguments }: &ToolCall) -> String {
    one_line(&format!("[{name}] {}", clip(arguments, MAX_ARGUMENT_CHARS))) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_call_is_one_short_harmless_line() {
        let line = tool_line(&ToolCall { name: "a\n\x1b".into(), arguments: "é".repeat(201) });
        assert_eq!(line, format!("[a\\n\\u{{1b}}] {}...\n", "é".repeat(200)));
    }
}
