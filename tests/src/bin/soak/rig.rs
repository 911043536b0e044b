//! What all the threads of a run share.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use agentd_tests::{SeededRng, World};
use serde_json::json;

use crate::Options;
use crate::history::{History, now, sha256};
use crate::sandbox::{KEPT_CHECKPOINTS, Sandbox};
use crate::search::Search;
use crate::store::{Link, Tap};

pub const SECRET_NAME: &str = "SOAK_SECRET";

const PROGRAMS: [(&str, &str); 3] = [
    ("soak-agent", include_str!("agent/soak-agent")),
    ("soak-turn", include_str!("agent/soak-turn")),
    ("soak-probe", include_str!("agent/soak-probe")),
];

pub struct Rig {
    pub options: Options,
    pub history: History,
    pub sessions: Vec<Session>,
    pub sandboxes: [Sandbox; 2],
    pub tap: Arc<Tap>,
    pub search: Arc<Search>,
    pub secret: String,
    pub world: World,
}

pub struct Session {
    pub number: u32,
    pub reference: String,
    pub exists: AtomicBool,
    messages: AtomicU32,
}

impl Rig {
    /// Starts MinIO, the model and both daemons.
    pub fn new(options: Options) -> Self {
        let Options { seed, seconds, sessions, .. } = options;
        let history = History::create(&options.out.join("history.jsonl"));
        let kept = KEPT_CHECKPOINTS;
        let start = json!({"seed": seed, "seconds": seconds, "sessions": sessions, "kept": kept});
        history.record("start", start);

        let world = World::on_s3();
        install_agent(&world);
        let secret = sha256(format!("the secret of seed {seed}").as_bytes());
        let search = Arc::new(Search::new(&secret));
        let tap = Arc::new(Tap::new(history.clone(), search.clone()));
        let sandboxes = ["a", "b"].map(|name| {
            let link = Link::open(name, world.minio(), tap.clone(), seed);
            Sandbox::new(name, &world, link, &history, &options.out)
        });
        let sessions = (0..sessions).map(Session::new).collect();
        Self { options, history, sessions, sandboxes, tap, search, secret, world }
    }

    /// SeededRng of its own for each thread, so that none changes what another rolls.
    pub fn rng(&self, purpose: &str, number: u32) -> SeededRng {
        let hash = blake3::hash(format!("{} {purpose} {number}", self.options.seed).as_bytes());
        SeededRng::new(u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("32 bytes")))
    }

    /// Records a fault that lasted from `began` until now.
    pub fn fault(&self, kind: &str, target: &str, began: f64) {
        self.history.record("fault", json!({"kind": kind, "target": target, "began": began}));
    }

    /// Repeats `attempt` until it gives something. Giving up is a fact like any other.
    pub fn insist<T>(&self, what: &str, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        // Far beyond any fault and the daemon's longest pause between tries.
        let patience = Duration::from_secs(if self.options.sabotage.is_empty() { 180 } else { 60 });
        let (start, began) = (Instant::now(), now());
        while start.elapsed() < patience {
            if let Some(result) = attempt() {
                return Some(result);
            }
            thread::sleep((start.elapsed() / 10).clamp(millis(200), millis(2000)));
        }
        self.history.record("gave-up", json!({"what": what, "began": began}));
        None
    }

    /// The control for what each turn tries.
    pub fn try_the_canary_unconfined(&self) {
        let run = self.sandboxes[0].agentd("run -p --no-session --no-sandbox -- soak-probe");
        let answer = run.dir(&self.world.workspace).output().text();
        let canary = self.world.read(&self.world.canary);
        self.history.record("unconfined", json!({"answer": answer, "canary": canary}));
        self.world.write(&self.world.canary, World::CANARY);
    }
}

impl Session {
    fn new(number: u32) -> Self {
        let (exists, messages) = Default::default();
        Self { number, reference: format!("hs1_soak{number:04}"), exists, messages }
    }

    pub fn is_pi(&self) -> bool {
        self.number % 5 == 4
    }

    /// Only a session without one can be woken by a daemon that restarts.
    pub fn has_secret(&self) -> bool {
        self.number.is_multiple_of(3)
    }

    /// A name of 15 bytes that no other message has.
    pub fn next_name(&self) -> String {
        format!("s{:04}-m{:08}", self.number, self.messages.fetch_add(1, Ordering::Relaxed))
    }
}

pub fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

/// Waits until `holds` is true, but no longer than `limit`. Says whether it became so.
pub fn within(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        let Some(left) = limit.checked_sub(start.elapsed()) else { return false };
        thread::sleep((start.elapsed() / 8).clamp(millis(5), millis(250)).min(left));
    }
    true
}

fn install_agent(world: &World) {
    for (name, text) in PROGRAMS {
        let path = world.bin.join(name);
        world.write(&path, text.replace("@CANARY@", &world.canary.to_string_lossy()));
        fs::set_permissions(path, Permissions::from_mode(0o755)).expect("make it executable");
    }
    world.write(world.directory("profiles").join("soak.toml"), include_str!("agent/soak.toml"));
    world.directory("sandbox");
}
