//! `session send`: puts a message in a session's inbox, and may wait for the answer.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use agentd_client::v1::{Outcome, SendMessageRequest, SendMessageResponse};
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::Target;
use crate::{
    CliError, Globals,
    output::{failure_json, name, present, text},
    progress::Bar,
    route::Daemon,
    stdio, variables,
};

const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub struct SendMessage {
    #[command(flatten)]
    target: Target,
    /// What to say, or - to read it from stdin
    message: String,
    /// Wait for the message's turn to end, and print the answer
    #[arg(long)]
    wait: bool,
    /// Sending again with the same key does not deliver the message twice
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    /// Supply this variable for a wake. A daemon on this host gets the session's without it
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
}

impl SendMessage {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let passed = variables::passed(&self.pass_env)?;
        let text = if self.message == "-" { read_message().await? } else { self.message };
        let (daemon, session) = Daemon::reach_to_wake(globals, &self.target.reference).await?;
        let r#ref = session.r#ref.clone();
        let (mut variables, ambient_variables) = daemon.wake_variables(&session);
        variables.extend(passed);
        let request = SendMessageRequest {
            r#ref,
            text,
            idempotency_key: self.idempotency_key.unwrap_or_default(),
            wait: self.wait,
            variables,
            ambient_variables,
        };
        let bar = Bar::new(&daemon.client, &request.r#ref).only("restore");
        let reply = bar.during(daemon.client.send_message(request)).await?;
        if self.wait {
            print_answer(&reply, globals).await
        } else {
            print_receipt(&reply, globals).await.map(|()| ExitCode::SUCCESS)
        }
    }
}

async fn print_receipt(reply: &SendMessageResponse, globals: &Globals) -> Result<(), CliError> {
    if let Some(refusal) = wake_refusal(reply) {
        stdio::notice(refusal).await?;
    }
    if !globals.json {
        return stdio::print(text::one_line(&reply.message_id)).await;
    }
    let mut receipt = json!({ "messageId": reply.message_id });
    if let Some(failure) = &reply.wake_failure {
        receipt["wakeError"] = failure_json(failure);
    }
    stdio::print_json(receipt).await
}

/// Exporting a better key and sending again would fail in the same way.
const AFTER_A_FAILED_TURN: &str = "`agentd session logs` has more. To change the provider's key, \
    export it and run `agentd session hibernate` before you send again.";

async fn print_answer(
    reply: &SendMessageResponse,
    globals: &Globals,
) -> Result<ExitCode, CliError> {
    if let Some(refusal) = wake_refusal(reply) {
        return Err(refusal);
    }
    let outcome = name(reply.outcome().as_str_name());
    if globals.json {
        let result = json!({
            "messageId": reply.message_id,
            "outcome": outcome,
            "answer": reply.answer,
            "error": present(&reply.error),
        });
        stdio::print_json(result).await?;
    } else {
        match present(reply.answer.strip_suffix('\n').unwrap_or(&reply.answer)) {
            Some(answer) if io::stdout().is_terminal() => stdio::print(text::lines(answer)).await?,
            Some(answer) => stdio::print(answer).await?,
            None => {}
        }
        if reply.outcome() != Outcome::Done {
            let cause = present(&reply.error).map(|it| format!(": {}", text::one_line(it)));
            stdio::notice(format!("the turn ended as {outcome}{}", cause.unwrap_or_default()))
                .await?;
        }
        if reply.outcome() == Outcome::Failed {
            stdio::notice(AFTER_A_FAILED_TURN).await?;
        }
    }
    Ok(if reply.outcome() == Outcome::Failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn wake_refusal(reply: &SendMessageResponse) -> Option<CliError> {
    let id = &reply.message_id;
    let note = format!("Message {id} is queued for the next wake; do not send it again.");
    Some(CliError::from(reply.wake_failure.clone()?).with_note(note))
}

async fn read_message() -> Result<String, CliError> {
    let mut message = Vec::new();
    while let Some(data) = stdio::read().await? {
        message.extend_from_slice(&data);
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(CliError::new(
                "LIMIT_EXCEEDED",
                format!("the message on stdin is over {MAX_MESSAGE_BYTES} bytes long"),
                "Put the text in a file in the workspace, and name that file in the message.",
            ));
        }
    }
    decode(&message).map(str::to_owned)
}

/// Drops the BOM and the final line ending, which belong to the file and not to the message.
fn decode(message: &[u8]) -> Result<&str, CliError> {
    let text = str::from_utf8(message).map_err(|cause| {
        CliError::invalid(format!("the message on stdin is not text: {cause}"), "Send it as UTF-8.")
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_from_stdin_is_text_without_its_files_framing() {
        assert_eq!(decode("\u{feff}a\nb\r\n".as_bytes()).unwrap(), "a\nb");
        assert!(decode(b"\xff").is_err());
    }
}
