//! Starts one command, and passes input, signals and a stop to it.

mod pump;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use agentd_types::{ApiError, ErrorCode, ExecSpec, Program, Result, TerminalSize, cannot};
use bytes::Bytes;
use nix::libc::{SIGKILL, SIGTERM};
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    sync::Mutex,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::pump::Pump;
use super::{Ended, Reader, Reading, output::Output, service_log::ServiceLog, shell};
use crate::{
    disk::unblock,
    process::{
        self, OutputPipe, ProcessHandle, Sandbox, SpawnedProcess, StdinDeduplicator, Terminal,
    },
};

/// How long a command that is stopped has after SIGTERM, and how often to look whether it is gone.
const GRACE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(10));

/// Where a command starts.
pub struct Site<'a> {
    pub sandbox: &'a Sandbox,
    /// Gives the variables and the default directory.
    pub agent: &'a process::ProcessSpec,
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// For output that waits on disk. The session cannot reach it.
    pub private: &'a Path,
    /// Cancelled before the sandbox is swept.
    pub ended: &'a CancellationToken,
}

pub struct Exec {
    pub order: ExecSpec,
    started_at: SystemTime,
    log_path: Option<PathBuf>,
    process: ProcessHandle,
    terminal: Option<Terminal>,
    input: Arc<Mutex<Input>>,
    output: Output,
    was_stopped: OnceLock<()>,
}

struct Input {
    pipe: Option<pipe::Sender>,
    serials: StdinDeduplicator,
}

/// A command as a client sees it.
pub struct Snapshot {
    pub order: ExecSpec,
    /// Its id and start. None for a service that waits for a wake.
    pub process: Option<(u32, SystemTime)>,
    pub log_path: Option<PathBuf>,
    pub ended: Option<Ended>,
    pub output_bytes: u64,
}

impl Exec {
    /// A service's order gets the directory that it starts in, so that a wake repeats it.
    pub(super) async fn start(mut order: ExecSpec, site: &Site<'_>) -> Result<(Arc<Self>, Pump)> {
        let mut command = process::ProcessSpec { terminal: order.terminal, ..site.agent.clone() };
        command.env.extend(order.env.iter().map(|(name, value)| (name.into(), value.into())));
        let mut cwd = order.cwd.clone();
        match &order.program {
            Program::Direct { program, args } => {
                (command.program, command.args) = (program.into(), args.clone());
            }
            Program::Shell(line) => {
                let places = Some((site.home, site.workspace)).filter(|_| !order.background);
                shell::wrap(&mut command, line, places);
                if cwd.is_none() {
                    let home = site.home.to_owned();
                    cwd = unblock(move || shell::last_directory(&home)).await;
                }
            }
        }
        let is_remembered = cwd != order.cwd;
        if let Some(cwd) = &cwd {
            command.cwd = site.workspace.join(cwd).components().collect();
        }
        let (mut log, mut log_path) = (None, None);
        if order.background {
            order.cwd =
                Some(command.cwd.strip_prefix(site.workspace).unwrap_or(&command.cwd).into());
            let path = log_path.insert(super::log_path(site.home, &order.id));
            let (home, id, owner) = (site.home.to_owned(), order.id.clone(), site.sandbox.owner());
            let opened = unblock(move || ServiceLog::open(&home, &id, owner)).await;
            log = Some(opened.map_err(cannot("open", path))?);
        }
        let SpawnedProcess { stdin, stdout, stderr, terminal, process } =
            match site.sandbox.spawn(command).await {
                Err(process::Error::Sandbox(error @ agentd_sandbox::Error::Path { .. }))
                    if is_remembered =>
                {
                    let home = site.home.to_owned();
                    unblock(move || shell::forget_directory(&home)).await;
                    let fix = "The last line ended there. The next starts where the agent did.";
                    return Err(ApiError::invalid(error, fix));
                }
                child => child?,
            };
        let pipe = Some(stdin).filter(|_| order.open_input || terminal.is_some());
        let exec = Arc::new(Self {
            input: Arc::new(Mutex::new(Input { pipe, serials: StdinDeduplicator::default() })),
            output: Output::new(order.background),
            started_at: SystemTime::now(),
            was_stopped: OnceLock::new(),
            order,
            log_path,
            process,
            terminal,
        });
        let pump = Pump {
            exec: exec.clone(),
            pipes: (OutputPipe::new(stdout), OutputPipe::new(stderr)),
            log,
            private: site.private.to_owned(),
            sandbox_ended: site.ended.clone(),
        };
        Ok((exec, pump))
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            order: self.order.clone(),
            process: Some((self.process.pid(), self.started_at)),
            log_path: self.log_path.clone(),
            ended: self.output.ended(),
            output_bytes: self.output.length(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.output.ended().is_some()
    }

    pub(super) fn output(&self) -> &Output {
        &self.output
    }

    pub fn read(&self, offset: u64, reading: Reading) -> Reader {
        self.output.read(offset, reading)
    }

    /// Returns once the pipe has taken `data`, which it does even if the caller leaves.
    pub async fn write(
        &self,
        data: Bytes,
        close: bool,
        serial: Option<(String, u64)>,
    ) -> Result<()> {
        let mut input = self.input.clone().lock_owned().await;
        if serial.is_some_and(|serial| input.serials.is_retry(&serial)) {
            return Ok(());
        }
        let (is_terminal, output) = (self.terminal.is_some(), self.output.clone());
        let written = tokio::spawn(async move {
            let Some(pipe) = &mut input.pipe else { return data.is_empty() };
            let last = if close && is_terminal { Terminal::END_OF_INPUT } else { &[] };
            let is_written = tokio::select! {
                biased;
                written = async { pipe.write_all(&data).await.and(pipe.write_all(last).await) } => {
                    written.is_ok()
                }
                () = output.wait() => false,
            };
            if !is_written || (close && !is_terminal) {
                input.pipe = None;
            }
            is_written
        });
        written.await.unwrap_or(false).then_some(()).ok_or_else(|| {
            let fix = "Start the command with its input open, and write only while it reads.";
            ApiError::new(ErrorCode::InputClosed, "the command's input is closed", fix)
        })
    }

    pub fn resize(&self, size: TerminalSize) -> Result<()> {
        let no_terminal =
            || ApiError::invalid("the command has no terminal", "Start it with --tty.");
        Ok(self.terminal.as_ref().ok_or_else(no_terminal)?.resize(size)?)
    }

    pub async fn signal(&self, signal: i32) -> Result<()> {
        Ok(self.process.signal(signal).await?)
    }

    /// Ends it and all that it started, even if the caller leaves.
    pub async fn stop(self: &Arc<Self>) {
        self.was_stopped.set(()).ok();
        let process = self.process.clone();
        // A signal fails only when the sandbox has ended, and the processes with it.
        let stopping = tokio::spawn(async move {
            let heeded = async {
                let mut signal = SIGTERM;
                while process.signal_tree(std::mem::take(&mut signal)).await.unwrap_or(false) {
                    sleep(GRACE.1).await;
                }
            };
            timeout(GRACE.0, heeded).await.ok();
            process.signal_tree(SIGKILL).await.ok();
        });
        stopping.await.ok();
        self.output.wait().await;
    }
}
