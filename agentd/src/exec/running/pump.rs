//! Follows a command to its end, and keeps what it writes.

use std::{future::pending, path::PathBuf, sync::Arc};

use bytes::Bytes;
use nix::libc::SIGKILL;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Exec;
use crate::{
    disk::unblock,
    exec::{Ended, Stream, service_log::ServiceLog},
    process::{OutputPipe, ProcessExit},
};

/// The part of a command that only its own task touches.
pub struct Pump {
    pub(super) exec: Arc<Exec>,
    pub(super) pipes: (OutputPipe, OutputPipe),
    pub(super) log: Option<ServiceLog>,
    pub(super) private: PathBuf,
    pub(super) sandbox_ended: CancellationToken,
}

impl Pump {
    /// Keeps the command's output until it ends. `before_end` runs before any reader learns of that,
    /// and is told whether the command ended only because its sandbox did.
    pub async fn run(mut self, before_end: impl FnOnce(bool)) {
        let exec = self.exec.clone();
        let mut deadline = exec.order.timeout.map(|timeout| Instant::now() + timeout);
        let mut timed_out = false;
        let exit = loop {
            let time_is_up = async move {
                match deadline {
                    Some(deadline) => sleep_until(deadline).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                (stream, bytes) = self.read() => self.keep(stream, bytes).await,
                exit = exec.process.wait() => break exit,
                () = time_is_up => {
                    (deadline, timed_out) = (None, true);
                    exec.process.signal_tree(SIGKILL).await.ok();
                }
            }
        };
        // What it left running may hold the pipes open for ever.
        let left = [(Stream::Stdout, self.pipes.0.drain()), (Stream::Stderr, self.pipes.1.drain())];
        for (stream, bytes) in left.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            self.keep(stream, bytes).await;
        }
        let was_swept = self.sandbox_ended.is_cancelled() || matches!(exit, ProcessExit::Lost(_));
        let cause = match &exit {
            ProcessExit::Lost(cause) => cause,
            _ if exec.was_stopped.get().is_some() => "it was stopped",
            ProcessExit::Signal(SIGKILL) if was_swept => "its session went to sleep or ended",
            _ => "",
        };
        let (exit_code, signal) = exit.status();
        before_end(was_swept);
        exec.output.finish(Ended { exit_code, signal, timed_out, cause: cause.into() });
        exec.input.lock().await.pipe = None;
    }

    /// Cancel-safe.
    async fn read(&mut self) -> (Stream, Bytes) {
        self.exec.output.room(&self.private).await;
        tokio::select! {
            bytes = self.pipes.0.read() => (Stream::Stdout, bytes),
            bytes = self.pipes.1.read() => (Stream::Stderr, bytes),
        }
    }

    async fn keep(&mut self, stream: Stream, bytes: Bytes) {
        if let Some(mut log) = self.log.take() {
            let bytes = bytes.clone();
            // A full disk costs the log these bytes. It must not stop the service.
            self.log = Some(unblock(move || (log.write(&bytes), log)).await.1);
        }
        self.exec.output.push(stream, bytes);
    }
}
