//! Reads what the user of a chat types: with line editing on a terminal, and as plain lines from a
//! pipe.

use std::io::{self, IsTerminal};

use agentd_types::text::without_bom;
use bytes::BytesMut;
use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::task::spawn_blocking;

use super::abort::ChatAbort;
use crate::{
    CliError,
    stdio::{self, OutputChunk},
    terminal,
};

const MAX_LINE_BYTES: usize = 1 << 20;

/// The answer to an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApprovalChoice {
    /// Allows this call.
    Yes,
    /// Denies this call.
    No,
    /// Allows this tool for the rest of the chat.
    Always,
}

impl ApprovalChoice {
    fn parse(line: &str) -> Self {
        match line.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => Self::Yes,
            "a" | "always" => Self::Always,
            _ => Self::No,
        }
    }
}

pub struct ChatInput {
    /// `None` unless the chat is on a terminal.
    editor: Option<DefaultEditor>,
    /// The bytes that were read past the end of the last plain line.
    unread: BytesMut,
}

impl ChatInput {
    pub fn open() -> Result<Self, CliError> {
        let editor = terminal::is_interactive()
            .then(DefaultEditor::new)
            .transpose()
            .map_err(terminal_error)?;
        Ok(Self { editor, unread: BytesMut::new() })
    }

    /// Reads the next message. Returns `None` for an empty one, and at the end of input.
    pub async fn message(&mut self) -> Result<Option<String>, ChatAbort> {
        let line = self.line("> ").await?;
        if let Some(editor) = &mut self.editor {
            editor.add_history_entry(&line).map_err(terminal_error)?;
        }
        Ok((!line.trim().is_empty()).then_some(line))
    }

    pub async fn choice(&mut self) -> Result<ApprovalChoice, ChatAbort> {
        Ok(ApprovalChoice::parse(&self.line("Allow it? [y]es, [N]o, [a]lways: ").await?))
    }

    /// Reads a line. Returns an empty one at the end of input.
    async fn line(&mut self, prompt: &'static str) -> Result<String, ChatAbort> {
        let Some(mut editor) = self.editor.take() else {
            if io::stdin().is_terminal() {
                stdio::write(vec![OutputChunk::Stderr(prompt.into())]).await?;
            }
            return Ok(self.plain_line().await?);
        };
        let editing = spawn_blocking(move || (editor.readline(prompt), editor));
        let (line, editor) = editing.await.map_err(terminal_error)?;
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(line),
            Err(ReadlineError::Eof) => Ok(String::new()),
            Err(ReadlineError::Interrupted) => Err(ChatAbort::CtrlC),
            Err(cause) => Err(terminal_error(cause).into()),
        }
    }

    async fn plain_line(&mut self) -> Result<String, CliError> {
        let length = loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                break end + 1;
            }
            if self.unread.len() > MAX_LINE_BYTES {
                return Err(CliError::new(
                    "LIMIT_EXCEEDED",
                    format!("a line on stdin is over {MAX_LINE_BYTES} bytes long"),
                    "Put the text in a file in the workspace, and name that file in the message.",
                ));
            }
            match stdio::read().await? {
                Some(data) => self.unread.extend_from_slice(&data),
                None => break self.unread.len(),
            }
        };
        let line = self.unread.split_to(length);
        let line = str::from_utf8(&line).map_err(|cause| {
            CliError::invalid(format!("a line on stdin is not text: {cause}"), "Send it as UTF-8.")
        })?;
        Ok(without_bom(line).trim_end_matches(['\r', '\n']).to_owned())
    }
}

fn terminal_error(cause: impl std::fmt::Display) -> CliError {
    CliError::system("read from the terminal", cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_allows() {
        assert_eq!([" Y ", "yes"].map(ApprovalChoice::parse), [ApprovalChoice::Yes; 2]);
        assert_eq!(["a", "Always"].map(ApprovalChoice::parse), [ApprovalChoice::Always; 2]);
        assert_eq!(
            ["", "n", "yesterday", "ask"].map(ApprovalChoice::parse),
            [ApprovalChoice::No; 4]
        );
    }
}
