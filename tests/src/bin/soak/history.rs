//! The record of a run: one fact on each line, as JSON.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct History(Arc<Mutex<File>>);

impl History {
    pub fn create(path: &Path) -> Self {
        Self(Arc::new(Mutex::new(File::create(path).expect("create the history"))))
    }

    /// Adds an object, with its kind as `fact` and the time as `at`.
    pub fn record(&self, fact: &str, mut fields: Value) {
        (fields["fact"], fields["at"]) = (json!(fact), json!(now()));
        lock(&self.0).write_all(format!("{fields}\n").as_bytes()).expect("write the history");
    }
}

/// Seconds since 1970.
pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// The hash that the checker's library has too.
pub fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A thread that panics ends the run anyway, and the others may go on until then.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
