//! `session approve`, `deny`, `signal`, `interrupt`, `stop` and `destroy`, which print nothing
//! without `--json`.

use clap::builder::NonEmptyStringValueParser;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Target;
use crate::{Globals, Refusal, output::session, route::Daemon, stdio};

const MAX_SIGNAL: i32 = 64;

#[derive(Debug, clap::Args)]
pub struct Answer {
    #[command(flatten)]
    target: Target,
    /// The approval, as `session inspect` shows it [default: the oldest that is open]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
}

impl Answer {
    pub async fn give(self, allow: bool, globals: &Globals) -> Result<(), Refusal> {
        let (Daemon { client, .. }, reference) = self.target.reach(globals).await?;
        let id = self.id.unwrap_or_default();
        let approval =
            session::approval_json(&client.answer_approval(&reference, &id, allow).await?);
        confirm(json!({ "ref": reference, "allowed": allow, "approval": approval }), globals).await
    }
}

#[derive(Debug, clap::Args)]
pub struct SendSignal {
    #[command(flatten)]
    target: Target,
    /// A name or a number: INT, SIGINT, int or 2
    #[arg(value_parser = parse_signal)]
    signal: i32,
}

impl SendSignal {
    pub async fn run(self, globals: &Globals) -> Result<(), Refusal> {
        let (daemon, reference) = self.target.reach(globals).await?;
        daemon.client.signal_session(&reference, self.signal).await?;
        confirm(json!({ "ref": reference, "signal": self.signal }), globals).await
    }
}

pub async fn interrupt(target: Target, globals: &Globals) -> Result<(), Refusal> {
    let (daemon, reference) = target.reach(globals).await?;
    daemon.client.interrupt_session(&reference).await?;
    confirm(json!({ "ref": reference }), globals).await
}

pub async fn stop(target: Target, globals: &Globals) -> Result<(), Refusal> {
    let (daemon, reference) = target.reach(globals).await?;
    let stopped = daemon.client.stop_session(&reference).await?;
    confirm(session::json(&stopped), globals).await
}

pub async fn destroy(target: Target, globals: &Globals) -> Result<(), Refusal> {
    let (daemon, reference) = Daemon::reach_to_destroy(globals, &target.reference).await?;
    daemon.client.destroy_session(&reference).await?;
    confirm(json!({ "ref": reference }), globals).await
}

async fn confirm(result: Value, globals: &Globals) -> Result<(), Refusal> {
    if globals.json { stdio::print(result).await } else { Ok(()) }
}

pub fn parse_signal(text: &str) -> Result<i32, String> {
    let name = text.to_ascii_uppercase();
    let named = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse::<Signal>();
    (named.ok().map(|signal| signal as i32))
        .or_else(|| text.parse().ok().filter(|number| (1..=MAX_SIGNAL).contains(number)))
        .ok_or_else(|| {
            format!(
                "a signal is a name such as INT, TERM or KILL, or a number from 1 to {MAX_SIGNAL}"
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_a_name_in_any_case_or_a_number() {
        for text in ["INT", "SIGINT", "int", "SigInt", "2"] {
            assert_eq!(parse_signal(text), Ok(2), "{text}");
        }
        for text in ["", "0", "-2", "65", "SIG", "NOPE"] {
            assert!(parse_signal(text).is_err(), "{text}");
        }
    }
}
