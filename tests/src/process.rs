//! A running program whose output is collected as it comes.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::Output;
use crate::output::{excerpt, reference_in};
use crate::wait::Monitor;

/// What a process has printed so far, and whether it has ended.
#[derive(Default)]
pub(crate) struct ProcessState {
    pub(crate) stdout: Vec<u8>,
    stderr: Vec<u8>,
    closed_streams: u8,
    exited: bool,
}

impl ProcessState {
    fn has_finished(&self) -> bool {
        self.exited && self.closed_streams == 2
    }
}

/// A child of the test. Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    child: Child,
    name: String,
    state: Arc<Monitor<ProcessState>>,
}

impl Process {
    pub(crate) fn spawn(mut command: Command, name: String) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The child gets its own process group, so that a signal which it sends to its group cannot
        // reach the test runner.
        let spawned = command.process_group(0).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let state = Monitor::shared();
        collect(child.stdout.take().expect("piped"), state.clone(), |state| &mut state.stdout);
        collect(child.stderr.take().expect("piped"), state.clone(), |state| &mut state.stderr);

        let process = Self { child, name, state: state.clone() };
        let pid = process.pid();
        thread::spawn(move || {
            // WNOWAIT leaves the reaping to the owner, so the id stays safe to signal.
            let _ = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            state.update(|state| state.exited = true);
        });
        process
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Whether it has ended.
    pub fn has_exited(&self) -> bool {
        self.state.get().exited
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).expect("signal a child");
    }

    /// Writes to its stdin.
    pub fn write(&mut self, input: &[u8]) {
        self.child.stdin.as_mut().expect("stdin is open").write_all(input).expect("write to stdin");
    }

    /// Ends its input.
    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Waits until its stdout holds `wanted`, and returns all of it so far.
    #[track_caller]
    pub fn until_stdout(&self, wanted: impl AsRef<[u8]>) -> String {
        let wanted = wanted.as_ref();
        self.until(&format!("\"{}\" on stdout", wanted.escape_ascii()), |state| {
            let found = state.stdout.windows(wanted.len()).any(|window| window == wanted);
            found.then(|| String::from_utf8_lossy(&state.stdout).into_owned())
        })
    }

    /// Waits until its stderr holds `wanted`.
    #[track_caller]
    pub fn until_stderr(&self, wanted: &str) {
        self.until(&format!("{wanted:?} on stderr"), |state| {
            String::from_utf8_lossy(&state.stderr).contains(wanted).then_some(())
        });
    }

    /// Waits for the session's reference on its stderr.
    #[track_caller]
    pub fn reference(&self) -> String {
        self.until("a reference on stderr", |state| reference_in(&state.stderr))
    }

    /// Waits until it has ended and closed its output. Its stdin stays as it is.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        let (stdout, stderr) = self.until("its end", |state| {
            state.has_finished().then(|| (state.stdout.clone(), state.stderr.clone()))
        });
        let status = self.child.wait().expect("reap a child");
        Output { command: self.name.clone(), status, stdout, stderr }
    }

    /// Waits until `find` returns something. It panics at once if the process finishes first.
    #[track_caller]
    pub(crate) fn until<T>(&self, what: &str, find: impl Fn(&ProcessState) -> Option<T>) -> T {
        let Some(state) = self.state.when(|state| state.has_finished() || find(state).is_some())
        else {
            panic!("timed out waiting for {what}: {}", self.name);
        };
        let Some(found) = find(&state) else {
            panic!("ended without {what}: {}", self.name);
        };
        found
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These two calls do nothing to a child that `finish` has reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let state = self.state.get();
            let stdout = excerpt(&state.stdout);
            let stderr = excerpt(&state.stderr);
            eprintln!("=== {}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.name);
        }
    }
}

fn collect(
    mut stream: impl Read + Send + 'static,
    state: Arc<Monitor<ProcessState>>,
    sink: fn(&mut ProcessState) -> &mut Vec<u8>,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer) {
            state.update(|state| sink(state).extend_from_slice(&buffer[..count]));
        }
        state.update(|state| state.closed_streams += 1);
    });
}
