//! A supervisor and its spawner, driven over their sockets as the daemon drives them.

use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::Duration;

use agentd_sandbox::protocol::{
    self, SetupReply, SpawnerEvent, SupervisorReply, SupervisorRequest,
};
use agentd_sandbox::{Namespaces, Policy, SandboxPlan};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::site::{BINARY, Site, eventually, exists, host_pid};

struct Sandbox {
    site: Site,
    process: Child,
    supervisor: UnixStream,
    spawner: UnixStream,
}

struct Shell {
    supervisor: u32,
    pid: u32,
    input: PipeWriter,
    output: BufReader<PipeReader>,
}

fn receive<T: serde::de::DeserializeOwned>(socket: &UnixStream) -> T {
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    protocol::receive(socket).unwrap().unwrap().0
}

fn state(pid: u32) -> char {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit(") ").next().unwrap().chars().next().unwrap()
}

impl Sandbox {
    fn start(namespaces: Namespaces) -> Self {
        let site = Site::new();
        let (supervisor, supervisor_end) = UnixStream::pair().unwrap();
        let (spawner, spawner_end) = UnixStream::pair().unwrap();
        // The shell leaves the supervisor some ignored signals, as `nohup` or a service manager would.
        let process = (site.command("bash"))
            .args(["-c", "trap '' INT HUP CHLD; exec \"$@\"", "-", BINARY])
            .args(protocol::SUPERVISOR_ARGUMENTS)
            .stdin(OwnedFd::from(supervisor_end))
            .stdout(OwnedFd::from(spawner_end))
            .spawn()
            .unwrap();
        let mut policy = Policy::default();
        policy.namespaces = Some(namespaces);
        let confinement = SandboxPlan::new(policy, site.path("workspace")).prepare().unwrap();
        protocol::send(&supervisor, &protocol::Setup { confinement }, &[]).unwrap();
        receive::<SetupReply>(&supervisor).unwrap();
        Self { site, process, supervisor, spawner }
    }

    fn shell(&self, script: &str) -> Shell {
        let ((stdin, input), (output, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let spawn = protocol::SpawnerRequest::Spawn(protocol::Spawn {
            program: "bash".into(),
            args: vec!["-c".into(), script.into()],
            env: Vec::new(),
            cwd: self.site.path("workspace").into(),
            tag: 0,
            terminal: None,
        });
        protocol::send(&self.spawner, &spawn, &[stdin.as_fd(), stdout.as_fd(), stdout.as_fd()])
            .unwrap();
        match self.event() {
            SpawnerEvent::Spawned(pid) => Shell {
                supervisor: self.process.id(),
                pid: pid.unwrap(),
                input,
                output: BufReader::new(output),
            },
            other => panic!("{other:?}"),
        }
    }

    fn event(&self) -> SpawnerEvent {
        receive(&self.spawner)
    }

    fn ask(&self, request: SupervisorRequest) -> SupervisorReply {
        protocol::send(&self.supervisor, &request, &[]).unwrap();
        let reply = receive(&self.supervisor);
        assert!(!matches!(reply, SupervisorReply::Failed(_)), "{reply:?}");
        reply
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.supervisor.shutdown(std::net::Shutdown::Both).unwrap();
        self.process.wait().unwrap();
    }
}

impl Shell {
    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().into()
    }

    fn printed_pid(&mut self) -> u32 {
        let printed = self.line();
        host_pid(self.supervisor, &printed)
    }
}

/// The base tier, and the strongest that this machine offers.
const TIERS: [Namespaces; 2] = [Namespaces::Off, Namespaces::Auto];

const DETACH: &str = "(setsid sh -c 'echo $$; exec sleep 999' &)";

#[test]
fn closing_the_socket_sweeps_detached_processes_frozen_or_not() {
    for (tier, freeze) in TIERS.into_iter().flat_map(|tier| [(tier, false), (tier, true)]) {
        let sandbox = Sandbox::start(tier);
        let mut shell = sandbox.shell(&format!("echo $PPID; {DETACH}; read"));
        let pids = [shell.pid, shell.printed_pid(), shell.printed_pid()];
        if freeze {
            sandbox.ask(SupervisorRequest::Freeze);
        }
        assert!(pids.into_iter().all(exists));
        drop(sandbox);
        assert!(!pids.into_iter().any(exists));
    }
}

#[test]
fn the_death_of_the_spawner_sweeps_the_sandbox() {
    for mut sandbox in TIERS.map(Sandbox::start) {
        let mut shell = sandbox.shell(&format!("echo $PPID; {DETACH}; read"));
        let (spawner, detached) = (shell.printed_pid(), shell.printed_pid());
        kill(Pid::from_raw(spawner.cast_signed()), Signal::SIGKILL).unwrap();
        assert!(sandbox.process.wait().unwrap().success());
        assert!(!exists(detached) && !exists(shell.pid));
    }
}

#[test]
fn a_freeze_stops_everything_and_the_last_thaw_continues_only_what_ran() {
    for sandbox in TIERS.map(Sandbox::start) {
        let script = format!("sleep 999 & kill -STOP $!; echo $!; {DETACH}; read; echo awake");
        let mut shell = sandbox.shell(&script);
        let (stopped, detached) = (shell.printed_pid(), shell.printed_pid());
        eventually(|| state(stopped) == 'T');

        sandbox.ask(SupervisorRequest::Freeze);
        sandbox.ask(SupervisorRequest::Freeze);
        sandbox.ask(SupervisorRequest::Thaw);
        sandbox.ask(SupervisorRequest::Signal { group: detached, signal: libc::SIGCONT });
        assert_eq!([shell.pid, stopped, detached].map(state), ['T'; 3]);

        sandbox.ask(SupervisorRequest::Thaw);
        assert_eq!(
            [shell.pid, stopped, detached].map(|pid| state(pid) == 'T'),
            [false, true, false]
        );
        writeln!(shell.input).unwrap();
        assert_eq!(shell.line(), "awake");
    }
}

#[test]
fn a_shell_with_job_control_does_not_notice_a_freeze() {
    for sandbox in TIERS.map(Sandbox::start) {
        let mut shell = sandbox.shell("set -m; sh -c 'echo ready; read line'; echo status $?");
        assert_eq!(shell.line(), "ready");
        for _ in 0..50 {
            sandbox.ask(SupervisorRequest::Freeze);
            sandbox.ask(SupervisorRequest::Thaw);
        }
        writeln!(shell.input).unwrap();
        assert_eq!(shell.line(), "status 0");
    }
}

#[test]
fn files_that_are_mapped_writable_are_listed_with_and_without_a_freeze() {
    for sandbox in TIERS.map(Sandbox::start) {
        sandbox.site.write("workspace/a b\nc", "mapped");
        let (protection, shared) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        let map = format!("syscall({}, 0, 6, {protection}, {shared}, 3, 0)", libc::SYS_mmap);
        let mut shell =
            sandbox.shell(&format!(r#"perl -e '{map}; warn "ready\n"; <STDIN>' 3<> a*"#));
        assert_eq!(shell.line(), "ready");
        let SupervisorReply::Mapped(running) = sandbox.ask(SupervisorRequest::ListMapped) else {
            panic!()
        };
        assert_eq!(running, [sandbox.site.path("workspace/a b\nc")]);
        let SupervisorReply::Frozen { mapped_writable } = sandbox.ask(SupervisorRequest::Freeze)
        else {
            panic!()
        };
        assert_eq!(mapped_writable, running);
    }
}

#[test]
fn an_aio_context_is_listed_among_the_maps_of_its_own_sandbox_alone() {
    let sandboxes = TIERS.map(Sandbox::start);
    let setup = format!("$c = pack(Q); syscall({}, 1, $c) and die $!", libc::SYS_io_setup);
    let mut shells = Vec::new();
    for sandbox in &sandboxes {
        let listed = || match sandbox.ask(SupervisorRequest::ListMapped) {
            SupervisorReply::Mapped(files) => files,
            other => panic!("{other:?}"),
        };
        assert!(listed().is_empty());
        let mut shell = sandbox.shell(&format!(r#"perl -e '{setup}; warn "ready\n"; <STDIN>'"#));
        assert_eq!(shell.line(), "ready");
        assert_eq!(listed(), ["/[aio] (deleted)"]);
        shells.push(shell);
    }
}

#[test]
fn a_signal_reaches_the_whole_group_and_nothing_else() {
    for sandbox in TIERS.map(Sandbox::start) {
        let mut shell = sandbox.shell(&format!("sleep 999 & echo $!; {DETACH}; read"));
        let (member, detached) = (shell.printed_pid(), shell.printed_pid());
        sandbox.ask(SupervisorRequest::Signal { group: shell.pid, signal: libc::SIGHUP });
        assert!(matches!(sandbox.event(), SpawnerEvent::Killed { signal: libc::SIGHUP, .. }));
        eventually(|| !exists(member));
        assert!(exists(detached));
    }
}

#[test]
fn the_spawner_outlives_signals_from_its_children() {
    for sandbox in TIERS.map(Sandbox::start) {
        sandbox.shell("kill -TERM $PPID; kill -STOP $PPID; kill -KILL 0");
        assert!(matches!(sandbox.event(), SpawnerEvent::Killed { signal: libc::SIGKILL, .. }));
        sandbox.shell("exit 3");
        assert!(matches!(sandbox.event(), SpawnerEvent::Exited { code: 3, .. }));
    }
}

#[test]
fn a_process_starts_confined_with_no_signal_blocked_or_ignored() {
    for sandbox in TIERS.map(Sandbox::start) {
        let mut shell = sandbox.shell("exec grep -E '^(SigBlk|SigIgn|Seccomp):' /proc/self/status");
        assert_eq!(shell.line(), "SigBlk:\t0000000000000000");
        assert_eq!(shell.line(), "SigIgn:\t0000000000000000");
        assert_eq!(shell.line(), "Seccomp:\t2");
    }
}

#[test]
fn activity_shows_cpu_time_and_a_foreground_child() {
    for sandbox in TIERS.map(Sandbox::start) {
        let mut shell =
            sandbox.shell("echo idle; read; sh -c 'echo busy; while :; do :; done'; true");
        let agent = shell.pid;
        let activity = || match sandbox.ask(SupervisorRequest::Activity { agent }) {
            SupervisorReply::Activity { cpu, foreground_child } => (cpu, foreground_child),
            other => panic!("{other:?}"),
        };
        assert_eq!(shell.line(), "idle");
        let (before, has_child) = activity();
        assert!(!has_child);
        writeln!(shell.input).unwrap();
        assert_eq!(shell.line(), "busy");
        assert!(activity().1);
        eventually(|| activity().0 > before);
    }
}
