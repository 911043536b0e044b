//! One run of git, which does not outlive its caller.

use std::{ffi::OsString, time::Duration};

use agentd_types::{ApiError, ErrorCode, Result};
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, copy, sink},
    net::unix::pipe,
    sync::oneshot,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::Location;
use crate::{
    exec::Site,
    process::{ProcessExit, ProcessHandle, ProcessSpec, SpawnedProcess},
};

/// How long a status may take, and how long a diff may print nothing.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_STDERR_BYTES: u64 = 64 << 10;
/// How long stderr is read after git has ended. A program that it started may hold the pipe open.
const STDERR_GRACE: Duration = Duration::from_secs(1);
/// Looking at a repository writes nothing to it, leaves no monitor running and takes names as names.
const ONLY_LOOK: [&str; 7] = [
    "--no-optional-locks",
    "--literal-pathspecs",
    "--no-pager",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "diff.autoRefreshIndex=false",
];

/// Git at work. Dropping it kills git and all that it started.
pub struct Git {
    pub stdout: pipe::Receiver,
    stderr: AbortOnDropHandle<String>,
    process: ProcessHandle,
    is_killed: bool,
}

impl Git {
    pub async fn start(site: &Site<'_>, command: ProcessSpec) -> Result<Self> {
        let sandbox = site.sandbox.clone();
        let (caller, started) = oneshot::channel();
        // In a task, so that a caller who gives up half-way still drops a `Git`.
        tokio::spawn(async move { drop(caller.send(sandbox.spawn(command).await.map(Self::new))) });
        Ok(started.await.unwrap_or(Err(crate::process::Error::Ended))?)
    }

    /// Starts a command that only reads the repository in `directory`.
    pub async fn look(
        site: &Site<'_>,
        directory: &Location,
        arguments: Vec<OsString>,
    ) -> Result<Self> {
        directory.check_directory(site.workspace).await?;
        let options = ONLY_LOOK.map(OsString::from).into_iter();
        let options = options.chain(["-C".into(), directory.path().into()]);
        let mut command = command(site, options.chain(arguments).collect());
        command.env.push(("LC_ALL".into(), "C".into()));
        Self::start(site, command).await
    }

    fn new(SpawnedProcess { stdout, stderr, process, .. }: SpawnedProcess) -> Self {
        let stderr = AbortOnDropHandle::new(tokio::spawn(last_words(stderr, process.clone())));
        Self { stdout, stderr, process, is_killed: false }
    }

    /// Waits for its end, and gives what it said if it failed. Call it once.
    pub async fn complaint(&mut self) -> Option<String> {
        let exit = self.process.wait().await;
        match exit {
            ProcessExit::Code(0) => None,
            ProcessExit::Code(_) => Some((&mut self.stderr).await.unwrap_or_default()),
            ProcessExit::Signal(signal) => Some(format!("it was ended by signal {signal}")),
            ProcessExit::Lost(reason) => Some(reason),
        }
    }

    /// Waits for its end, and turns a failure into the caller's.
    pub async fn finish(&mut self, directory: &Location) -> Result<()> {
        let Some(said) = self.complaint().await else { return Ok(()) };
        Err(if said.contains("not a git repository") {
            let message = format!("{directory} is not in a git repository");
            ApiError::new(ErrorCode::GitFailed, message, "Name a repository's directory.")
        } else {
            let message = format!("git failed in {directory}: {}", cause(&said));
            ApiError::new(ErrorCode::GitFailed, message, "Correct the cause and try again.")
        })
    }

    /// Returns once git and all that it started are dead.
    pub async fn kill(mut self) {
        self.is_killed = true;
        kill(self.process.clone()).await;
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        if !self.is_killed {
            tokio::spawn(kill(self.process.clone()));
        }
    }
}

async fn kill(process: ProcessHandle) {
    // This fails only if the sandbox has ended, and git with it.
    if process.signal_tree(Signal::SIGKILL as i32).await.is_ok() {
        process.wait().await;
    }
}

/// Git with the agent's environment, in the workspace.
pub fn command(site: &Site<'_>, arguments: Vec<OsString>) -> ProcessSpec {
    let (env, cwd) = (site.agent.env.clone(), site.workspace.to_owned());
    ProcessSpec { program: "git".into(), args: arguments, env, cwd, terminal: None }
}

/// Gives up on `work` when git hangs.
pub async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| {
        let message = format!("git gave no answer in {PATIENCE:?}");
        let fix =
            "Look for a filter or a special file that blocks it, or run it with `agentd exec`.";
        Err(ApiError::new(ErrorCode::GitFailed, message, fix))
    })
}

/// The start of what `process` writes to `stderr` until it ends.
pub async fn last_words(mut stderr: pipe::Receiver, process: ProcessHandle) -> String {
    let mut said = Vec::new();
    let read = async {
        (&mut stderr).take(MAX_STDERR_BYTES).read_to_end(&mut said).await.ok();
        copy(&mut stderr, &mut sink()).await.ok();
    };
    tokio::select! {
        () = read => {}
        () = async { process.wait().await; tokio::time::sleep(STDERR_GRACE).await } => {}
    }
    String::from_utf8_lossy(&said).into_owned()
}

/// The line of git's stderr that says why it failed.
pub fn cause(stderr: &str) -> &str {
    stderr.lines().find(|line| line.starts_with("fatal")).unwrap_or(stderr.trim())
}

pub fn unreadable(error: std::io::Error) -> ApiError {
    ApiError::new(ErrorCode::Internal, format!("cannot read git's output: {error}"), "Try again.")
}
