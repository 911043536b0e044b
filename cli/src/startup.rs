//! The steps that starting the local daemon and starting a container's have in common.

use std::{
    fs::{File, TryLockError},
    io::{self, SeekFrom},
    path::Path,
    time::Duration,
};

use agentd_client::Address;
use tokio::{
    io::{AsyncReadExt, AsyncSeekExt},
    time::sleep,
};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const LOG_TAIL_BYTES: u64 = 8 << 10;

/// Locks `file` until it is dropped, so that of many commands run at once only one starts a daemon.
pub async fn take_turn(file: File) -> File {
    // Where locks do not work the daemons race, which is slower but as safe.
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        sleep(POLL_INTERVAL).await;
    }
    file
}

pub async fn until_listening(address: &Address) {
    while address.probe().await.is_err() {
        sleep(POLL_INTERVAL).await;
    }
}

/// The end of a log, from the byte `start` at the earliest.
pub async fn last_words(log: &Path, start: u64) -> io::Result<String> {
    let mut log = tokio::fs::File::open(log).await?;
    let length = log.metadata().await?.len();
    log.seek(SeekFrom::Start(length.saturating_sub(LOG_TAIL_BYTES).max(start))).await?;
    let mut tail = Vec::new();
    log.take(LOG_TAIL_BYTES).read_to_end(&mut tail).await?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}
