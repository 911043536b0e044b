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
use crate::wait::Watched;

#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) stdout: Vec<u8>,
    stderr: Vec<u8>,
    closed_streams: u8,
    exited: bool,
}

impl Progress {
    fn is_over(&self) -> bool {
        self.exited && self.closed_streams == 2
    }
}

/// A child of the test. Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    child: Child,
    name: String,
    progress: Arc<Watched<Progress>>,
}

impl Process {
    pub(crate) fn spawn(mut command: Command, name: String) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group, so that a signal which it sends to its group cannot reach the test runner.
        let spawned = command.process_group(0).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let progress = Watched::shared();
        collect(child.stdout.take().expect("piped"), progress.clone(), |p| &mut p.stdout);
        collect(child.stderr.take().expect("piped"), progress.clone(), |p| &mut p.stderr);

        let process = Self { child, name, progress: progress.clone() };
        let pid = process.pid();
        thread::spawn(move || {
            // WNOWAIT leaves the reaping to the owner, so the id stays safe to signal.
            let _ = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            progress.update(|progress| progress.exited = true);
        });
        process
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Whether it has ended.
    pub fn has_exited(&self) -> bool {
        self.progress.get().exited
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
        self.until(&format!("\"{}\" on stdout", wanted.escape_ascii()), |progress| {
            let found = progress.stdout.windows(wanted.len()).any(|window| window == wanted);
            found.then(|| String::from_utf8_lossy(&progress.stdout).into_owned())
        })
    }

    /// Waits until its stderr holds `wanted`.
    #[track_caller]
    pub fn until_stderr(&self, wanted: &str) {
        self.until(&format!("{wanted:?} on stderr"), |progress| {
            String::from_utf8_lossy(&progress.stderr).contains(wanted).then_some(())
        });
    }

    /// Waits for the session's reference on its stderr.
    #[track_caller]
    pub fn reference(&self) -> String {
        self.until("a reference on stderr", |progress| reference_in(&progress.stderr))
    }

    /// Waits until it has ended and closed its output. Its stdin stays as it is.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        let (stdout, stderr) = self.until("its end", |progress| {
            progress.is_over().then(|| (progress.stdout.clone(), progress.stderr.clone()))
        });
        let status = self.child.wait().expect("reap a child");
        Output { command: self.name.clone(), status, stdout, stderr }
    }

    /// Waits until `find` finds something, and fails as soon as nothing more can come.
    #[track_caller]
    pub(crate) fn until<T>(&self, what: &str, find: impl Fn(&Progress) -> Option<T>) -> T {
        let Some(progress) = self.progress.when(|p| p.is_over() || find(p).is_some()) else {
            panic!("timed out waiting for {what}: {}", self.name);
        };
        let Some(found) = find(&progress) else {
            panic!("ended without {what}: {}", self.name);
        };
        found
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both do nothing to a child that `finish` has reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let progress = self.progress.get();
            let (stdout, stderr) = (excerpt(&progress.stdout), excerpt(&progress.stderr));
            eprintln!("=== {}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.name);
        }
    }
}

fn collect(
    mut stream: impl Read + Send + 'static,
    progress: Arc<Watched<Progress>>,
    sink: fn(&mut Progress) -> &mut Vec<u8>,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer) {
            progress.update(|progress| sink(progress).extend_from_slice(&buffer[..count]));
        }
        progress.update(|progress| progress.closed_streams += 1);
    });
}
