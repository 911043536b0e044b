//! One daemon and its small disk. Each sees its own disk at the same path, as in two containers.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use agentd_tests::{Invocation, Process, Signal, World, eventually};
use nix::unistd::Pid;
use serde_json::json;

use crate::history::{History, lock};
use crate::rig::within;
use crate::store::Link;

/// More than a session takes between two audits, and few enough for collection to have work.
pub const KEPT_CHECKPOINTS: u32 = 12;
pub const TOKEN: &str = "the-soak-token";

const SERVE: &str = "serve --lease 5s --idle-timeout 1500ms --log-format json";
const MOUNT: &str = "-t tmpfs -o size=256m disk";
/// Its arguments are the disk, where the daemon sees it, the log and the command.
const ENTER: &str = r#"mount --bind "$1" "$2" && exec 2>>"$3" && shift 3 && exec "$@""#;

pub struct Sandbox {
    pub name: &'static str,
    pub link: Link,
    /// The state directory, as seen from outside.
    pub state: PathBuf,
    pub log: PathBuf,
    serve: Invocation,
    client: Invocation,
    daemon: Mutex<Option<Process>>,
    history: History,
}

impl Sandbox {
    pub fn new(
        name: &'static str,
        world: &World,
        link: Link,
        history: &History,
        out: &Path,
    ) -> Self {
        let disk = world.directory(&format!("disk-{name}"));
        world.program("mount").words(MOUNT).arg(&disk).output().succeeds();
        let (inside, state) = (disk.with_file_name("sandbox"), disk.join("state"));
        let log = out.join(format!("daemon-{name}.log"));
        File::create(&log).expect("create a log");

        let enter = world.program("unshare").words("-m sh -c").arg(ENTER).arg("sh");
        let serve = world
            .agentd(SERVE)
            .words(&format!("--keep-checkpoints {KEPT_CHECKPOINTS}"))
            .env("AGENTD_STATE_DIR", inside.join("state"))
            .env("AGENTD_PROFILES_DIR", disk.with_file_name("profiles"))
            .env("AGENTD_TOKEN", TOKEN)
            .env("AWS_ENDPOINT_URL", format!("http://{}", link.address))
            .dir("/")
            .under(&enter.arg(&disk).arg(&inside).arg(&log));
        let client = world.agentd("").env("AGENTD_ADDR", address(&state));
        let client = client.env("AGENTD_TOKEN", TOKEN).dir("/");
        let (daemon, history) = (Mutex::default(), history.clone());
        let sandbox = Self { name, link, state, log, serve, client, daemon, history };
        sandbox.start();
        sandbox
    }

    pub fn address(&self) -> String {
        address(&self.state)
    }

    /// `agentd WORDS`, aimed at this daemon.
    pub fn agentd(&self, words: &str) -> Invocation {
        self.client.clone().words(words)
    }

    pub fn pid(&self) -> Option<Pid> {
        lock(&self.daemon).as_ref().map(Process::pid)
    }

    pub fn signal(&self, signal: Signal) {
        lock(&self.daemon).iter().for_each(|daemon| daemon.signal(signal));
    }

    /// Starts a daemon. One that cannot reach its store exits, and is started again as by a supervisor.
    pub fn start(&self) {
        let mut daemon = self.serve.clone().spawn();
        eventually("the daemon answers", || {
            if daemon.has_exited() {
                daemon = self.serve.clone().spawn();
            }
            self.agentd("health").output().is_success()
        });
        *lock(&self.daemon) = Some(daemon);
    }

    /// Sends the daemon a signal and waits for its end.
    pub fn end(&self, signal: Signal) {
        let Some(daemon) = lock(&self.daemon).take() else { return };
        let was_running = !daemon.has_exited();
        daemon.signal(signal);
        let has_ended = within(Duration::from_secs(120), || daemon.has_exited());
        let ended = json!({
            "daemon": self.name,
            "signal": signal.as_str(),
            "wasRunning": was_running,
            "hasEnded": has_ended,
        });
        self.history.record("daemon-ended", ended);
    }

    /// Leaves nothing of a sandbox whose daemon is dead.
    pub fn wipe(&self) {
        // Its keepers may still be ending processes that write in there.
        eventually("the state directory is deleted", || fs::remove_dir_all(&self.state).is_ok());
    }

    /// Takes all free space, and whatever is freed, for `time`.
    pub fn fill_disk(&self, time: Duration) {
        let path = self.state.with_file_name("filler");
        let (mut filler, block) = (File::create(&path).expect("create the filler"), [0; 64 << 10]);
        within(time, || {
            while filler.write_all(&block).is_ok() {}
            false
        });
        fs::remove_file(path).expect("delete the filler");
    }
}

fn address(state: &Path) -> String {
    format!("unix:{}", state.join("agentd.sock").display())
}
