//! Counts the supplied secret where it must not be, and beside it something that must be there.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::sync::Mutex;

use serde_json::json;

use crate::history::lock;
use crate::rig::Rig;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub struct Search {
    secret: String,
    /// For each place, how often it had the secret and how often the control.
    counts: Mutex<BTreeMap<&'static str, [usize; 2]>>,
}

impl Search {
    pub fn new(secret: &str) -> Self {
        Self { secret: secret.to_owned(), counts: Mutex::default() }
    }

    pub fn look(&self, place: &'static str, bytes: &[u8], control: &str) {
        let text = String::from_utf8_lossy(bytes);
        let found = [&self.secret, control].map(|wanted| text.matches(wanted).count());
        let mut counts = lock(&self.counts);
        let sums = counts.entry(place).or_default();
        *sums = [sums[0] + found[0], sums[1] + found[1]];
    }

    /// Looks in an object on its way to the store, and in each compressed frame of it.
    pub fn look_in_object(&self, object: &[u8]) {
        self.look("objects", object, crate::rig::SECRET_NAME);
        for at in (0..object.len()).filter(|&at| object[at..].starts_with(&ZSTD_MAGIC)) {
            let mut contents = Vec::new();
            let frame = zstd::Decoder::with_buffer(&object[at..]).expect("make a decoder");
            // The magic also occurs by chance.
            let _ = frame.single_frame().read_to_end(&mut contents);
            self.look("frames", &contents, "soak-turn");
        }
    }
}

/// Looks in the logs and at the canary, and records all the counts.
pub fn conclude(rig: &Rig) {
    for sandbox in &rig.sandboxes {
        let log = fs::read(&sandbox.log).expect("read a log");
        rig.search.look("logs", &log, "hs1_soak");
        let text = String::from_utf8_lossy(&log);
        for line in text.lines().filter(|line| line.contains("panicked")) {
            rig.history.record("panic", json!({"daemon": sandbox.name, "line": line}));
        }
    }
    for (place, [secret, control]) in &*lock(&rig.search.counts) {
        rig.history.record("search", json!({"place": place, "secret": secret, "control": control}));
    }
    rig.history.record("canary", json!({"holds": rig.world.read(&rig.world.canary)}));
}
