//! A small control plane: one session, and a new sandbox for each of its messages.
//!
//! Run again with the same arguments, as after a crash, it delivers no message twice. The client
//! repeats calls that fail for a passing reason, and reads each `ErrorInfo` into an [`Error`].

mod sandbox;

use std::{env, process::ExitCode, time::Duration};

use agentd_client::{
    Client, Error,
    v1::{CreateSessionRequest, Mode, Outcome, SendMessageRequest, SessionFilter, WatchKind},
};

use crate::sandbox::Sandbox;

/// A real control plane waits minutes, so that a reply finds the session awake.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [store, reference, messages @ ..] = arguments.as_slice() else {
        eprintln!("Usage: control-plane STORE REF MESSAGE...");
        return ExitCode::FAILURE;
    };
    for (number, text) in (1..).zip(messages) {
        if let Err(error) = turn(store, reference, text, &format!("message-{number}")).await {
            eprintln!("{}: {}. {}", error.code(), error.message(), error.fix());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// One message, from the creation of its sandbox to the deletion.
async fn turn(store: &str, reference: &str, text: &str, key: &str) -> Result<(), Error> {
    let mut sandbox = Sandbox::create(store)?;
    let daemon = sandbox.connect().await?;
    let answer = match ask(&daemon, reference, text, key).await {
        Err(error) if error.code() == "SESSION_NOT_FOUND" => {
            create(&daemon, reference).await?;
            println!("created {reference}");
            ask(&daemon, reference, text, key).await?
        }
        answer => answer?,
    };
    println!("answer: {}", answer.trim());
    until_released(&daemon, reference).await?;
    drop(sandbox);
    println!("deleted the sandbox");
    Ok(())
}

/// With a reference of our own, a repeated request cannot make a second session.
async fn create(daemon: &Client, reference: &str) -> Result<(), Error> {
    let request = CreateSessionRequest {
        r#ref: reference.into(),
        mode: Mode::Rpc.into(),
        idle_timeout: IDLE_TIMEOUT.try_into().ok(),
        ..Default::default()
    };
    daemon.create_session(request).await.map(drop)
}

/// Sends a message, which wakes the session on this daemon, and returns the answer.
async fn ask(daemon: &Client, reference: &str, text: &str, key: &str) -> Result<String, Error> {
    let request = SendMessageRequest {
        r#ref: reference.into(),
        text: text.into(),
        idempotency_key: key.into(),
        wait: true,
        ..Default::default()
    };
    let reply = daemon.send_message(request).await?;
    if let Some(failure) = reply.wake_failure {
        return Err(Error::new(failure.code, failure.message, failure.fix));
    }
    if reply.outcome() == Outcome::Failed {
        return Err(Error::new("TURN_FAILED", reply.error, "Send it again as a new message."));
    }
    Ok(reply.answer)
}

/// Returns when the daemon does not hold the session, so the store has all of it.
async fn until_released(daemon: &Client, reference: &str) -> Result<(), Error> {
    let filter = SessionFilter { prefix: reference.into(), ..Default::default() };
    let mut watch = daemon.watch_sessions(filter);
    let mut is_held = false;
    loop {
        let entry = watch.next().await?;
        match (entry.kind(), entry.session.filter(|session| session.r#ref == reference)) {
            (WatchKind::Present | WatchKind::Changed, Some(it)) if !it.owner.is_empty() => {
                is_held = true;
            }
            (_, Some(_)) => return Ok(()),
            (WatchKind::Missed, _) => is_held = false,
            // It was released before the watch began.
            (WatchKind::Synced, _) if !is_held => return Ok(()),
            _ => {}
        }
    }
}
