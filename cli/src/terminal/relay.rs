//! Passes keys and sizes one way and output the other, until the program ends or the user leaves.

use std::{convert::Infallible, future::pending, pin::pin, process::ExitCode, time::Duration};

use agentd_client::Input;
use bytes::Bytes;
use nix::sys::signal::Signal::SIGWINCH;
use tokio::{
    sync::{Notify, mpsc},
    time::timeout,
};

use super::{
    Screen, keys,
    raw::Raw,
    remote::{Remote, Resizer},
    size,
};
use crate::{
    CliError, exit,
    stdio::{self, Piece},
};

/// How many reads of the keyboard may wait for a daemon that is slow to take them.
const MAX_QUEUED_READS: usize = 256;
/// How long the keys that came before the detach key may take to reach the daemon.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Ending {
    /// The program has ended.
    Ended,
    /// The program goes on, and this process should exit with this code.
    Left(ExitCode),
}

/// Relays in raw mode. A `past` screen is painted first.
pub async fn relay(
    remote: &mut impl Remote,
    input: Input,
    past: Option<Screen>,
) -> Result<Ending, CliError> {
    // Before raw mode, so that no signal can end the process with the terminal left in it.
    let signalled = exit::on_signal()?;
    let (resizer, stale_size) = (remote.resizer(), Notify::new());
    let mut leaving = pin!(async {
        tokio::select! {
            code = signalled => Ok(code),
            typed = relay_keys(input) => typed.map(|()| ExitCode::SUCCESS),
            Err(refusal) = relay_size(&resizer, &stale_size) => Err(refusal),
        }
    });
    let mut output = Vec::new();
    let screen = match past {
        Some(mut screen) => {
            screen.resize(size());
            output.push(screen.paint().into());
            screen
        }
        None => Screen::new(size()),
    };
    let mut raw = Raw::enter(screen)?;
    loop {
        let mut write = pin!(stdio::write(output.into_iter().map(Piece::Stdout).collect()));
        tokio::select! {
            written = &mut write => drop(written?),
            left = &mut leaving => {
                // Or it could reach the terminal after that has been put back.
                let _ = timeout(FLUSH_TIMEOUT, write).await;
                return left.map(Ending::Left);
            }
        }
        let update = tokio::select! {
            update = remote.next() => update?,
            left = &mut leaving => return left.map(Ending::Left),
        };
        let Some(update) = update else { return Ok(Ending::Ended) };
        if update.restarted {
            stale_size.notify_one();
        }
        raw.screen.resize(size());
        output = update.output;
        output.iter().for_each(|data| raw.screen.feed(data));
    }
}

/// Returns at the detach key. Reading does not wait for sending, so the key works in an outage too.
async fn relay_keys(mut input: Input) -> Result<(), CliError> {
    let (queue, mut queued) = mpsc::channel::<Bytes>(MAX_QUEUED_READS);
    let mut send = pin!(async {
        while let Some(typed) = queued.recv().await {
            // The output says why: the program has ended, its wake failed or the daemon is gone.
            let _ = input.write(typed).await;
        }
    });
    let read = async move {
        while let Some(typed) = stdio::read().await? {
            let detach = keys::before_detach(&typed);
            let queued = queue.send(typed.slice(..detach.unwrap_or(typed.len()))).await;
            if detach.is_some() || queued.is_err() {
                break;
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        read = read => {
            let _ = timeout(FLUSH_TIMEOUT, send).await;
            read
        }
        () = &mut send => pending().await,
    }
}

async fn relay_size(resizer: &Resizer, stale: &Notify) -> Result<Infallible, CliError> {
    let mut changes = exit::listen(SIGWINCH)?;
    loop {
        // A program that sleeps or has ended has no terminal to resize.
        let _ = resizer.resize(size()).await;
        tokio::select! {
            _ = changes.recv() => {}
            () = stale.notified() => {}
        }
    }
}
