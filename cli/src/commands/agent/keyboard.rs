//! What the user of a chat types: edited lines on a terminal, and plain ones from a pipe.

use std::io::{self, IsTerminal};

use bytes::BytesMut;
use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::task::spawn_blocking;

use super::chat::Stop;
use crate::{
    CliError,
    stdio::{self, Piece},
    terminal,
};

const MAX_LINE_BYTES: usize = 1 << 20;

/// The answer to an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Yes,
    No,
    Always,
}

impl Choice {
    fn parse(line: &str) -> Self {
        match line.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => Self::Yes,
            "a" | "always" => Self::Always,
            _ => Self::No,
        }
    }
}

pub struct Keyboard {
    /// Only on a terminal.
    editor: Option<DefaultEditor>,
    /// What has been read beyond the last plain line.
    unread: BytesMut,
}

impl Keyboard {
    pub fn open() -> Result<Self, CliError> {
        let editor =
            terminal::is_present().then(DefaultEditor::new).transpose().map_err(unreadable)?;
        Ok(Self { editor, unread: BytesMut::new() })
    }

    /// The next message, or `None` for an empty one and at the end of input.
    pub async fn message(&mut self) -> Result<Option<String>, Stop> {
        let line = self.line("> ").await?;
        if let Some(editor) = &mut self.editor {
            editor.add_history_entry(&line).map_err(unreadable)?;
        }
        Ok((!line.trim().is_empty()).then_some(line))
    }

    pub async fn choice(&mut self) -> Result<Choice, Stop> {
        Ok(Choice::parse(&self.line("Allow it? [y]es, [N]o, [a]lways: ").await?))
    }

    /// Empty at the end of input.
    async fn line(&mut self, prompt: &'static str) -> Result<String, Stop> {
        let Some(mut editor) = self.editor.take() else {
            if io::stdin().is_terminal() {
                stdio::write(vec![Piece::Stderr(prompt.into())]).await?;
            }
            return Ok(self.plain_line().await?);
        };
        let editing = spawn_blocking(move || (editor.readline(prompt), editor));
        let (line, editor) = editing.await.map_err(unreadable)?;
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(line),
            Err(ReadlineError::Eof) => Ok(String::new()),
            Err(ReadlineError::Interrupted) => Err(Stop::CtrlC),
            Err(cause) => Err(unreadable(cause).into()),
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
        Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }
}

fn unreadable(cause: impl std::fmt::Display) -> CliError {
    CliError::system("read from the terminal", cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_allows() {
        assert_eq!([" Y ", "yes"].map(Choice::parse), [Choice::Yes; 2]);
        assert_eq!(["a", "Always"].map(Choice::parse), [Choice::Always; 2]);
        assert_eq!(["", "n", "yesterday", "ask"].map(Choice::parse), [Choice::No; 4]);
    }
}
