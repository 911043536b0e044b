//! A throwaway home, state directory and workspace in which to run `sandbox-exec`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_sandbox-exec");
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        for directory in ["home", "state", "workspace", "outside", "tmp"] {
            fs::create_dir(site.path(directory)).unwrap();
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Written by another process, or a fork in a parallel test could hold it open for writing.
    pub fn write_program(&self, name: &str, text: &str) {
        self.write("program", text);
        let mut install = Command::new("install");
        succeeds(install.arg("-D").arg(self.path("program")).arg(self.path(name)));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("workspace")).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command.env("AGENTD_STATE_DIR", self.path("state"));
        command
    }

    pub fn shell(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.command(BINARY);
        command.args(flags).args(["--", "bash", "-c", script]);
        command
    }

    /// Checks that `script` fails under `flags`, and that it works unconfined.
    #[track_caller]
    pub fn denies(&self, flags: &[&str], script: &str) {
        let confined = succeeds(&mut self.shell(flags, &format!("({script}) || echo denied")));
        assert_eq!(confined, "denied\n", "{script}");
        succeeds(&mut self.shell(&["--no-sandbox"], script));
    }

    pub fn report(&self, cap: &str, flags: &[&str]) -> Value {
        let mut command = self.command(BINARY);
        command.env("AGENTD_LANDLOCK_ABI", cap).args(["--report", "--json"]).args(flags);
        serde_json::from_str(&succeeds(&mut command)).unwrap()
    }

    pub fn kernel_abi(&self) -> u64 {
        self.report("", &[])["landlockAbi"].as_u64().unwrap()
    }
}

pub fn status<'a>(report: &'a Value, name: &str) -> &'a str {
    let guarantees = report["guarantees"].as_array().unwrap();
    guarantees.iter().find(|each| each["name"] == name).unwrap()["status"].as_str().unwrap()
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// A command that succeeds if a system call does. Perl is part of every base system.
pub fn system_call(number: libc::c_long, arguments: &str) -> String {
    format!(r#"perl -e 'my $zeros = "\0" x 256; exit(syscall({number}, {arguments}) < 0)'"#)
}

pub fn exists(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

/// The id here of the descendant of `ancestor` that knows itself as `inner`.
pub fn host_pid(ancestor: u32, inner: &str) -> u32 {
    let field = |pid: u32, name: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find(|line| line.starts_with(name))?;
        line.split_whitespace().last()?.parse::<u32>().ok()
    };
    let descends = |pid| {
        std::iter::successors(Some(pid), |&pid| field(pid, "PPid:")).any(|pid| pid == ancestor)
    };
    let mut found = None;
    eventually(|| {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        found = pids.find(|&pid| field(pid, "NSpid:") == inner.parse().ok() && descends(pid));
        found.is_some()
    });
    found.unwrap()
}

/// For states of other processes, of which the kernel gives no notice.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}
