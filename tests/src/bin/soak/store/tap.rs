//! Records who writes each journal, as the store sees it and whatever the daemons believe.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::http::Request;
use crate::history::{History, lock};
use crate::search::Search;

pub struct Tap {
    history: History,
    search: Arc<Search>,
    heads: Mutex<BTreeMap<String, Head>>,
}

/// The highest record of a journal.
#[derive(Default)]
struct Head {
    number: u64,
    holder: Option<&'static str>,
    /// How often the session was claimed from the other daemon without a release.
    takeovers: u32,
}

impl Tap {
    pub fn new(history: History, search: Arc<Search>) -> Self {
        Self { history, search, heads: Mutex::default() }
    }

    /// The sessions that this daemon has written last and not released.
    pub fn held_by(&self, daemon: &str) -> Vec<String> {
        let heads = lock(&self.heads);
        let held = heads.iter().filter(|(_, head)| head.holder == Some(daemon));
        held.map(|(session, _)| session.clone()).collect()
    }

    pub fn takeovers(&self, session: &str) -> u32 {
        lock(&self.heads).get(session).map_or(0, |head| head.takeovers)
    }

    pub(super) fn see_request(&self, request: &Request) {
        let body = String::from_utf8_lossy(&request.body);
        let deleted: Vec<_> = match request.method.as_str() {
            "PUT" => return self.search.look_in_object(&request.body),
            "DELETE" => vec![request.target.as_str()],
            "POST" => body.split("<Key>").filter_map(|it| Some(it.split_once('<')?.0)).collect(),
            _ => return,
        };
        let records: Vec<_> = deleted.into_iter().filter_map(record_at).collect();
        if let Some((session, _)) = records.first() {
            let numbers: Vec<_> = records.iter().map(|(_, number)| number).collect();
            self.history.record("trimmed", json!({"session": session, "numbers": numbers}));
        }
    }

    pub(super) fn see_answer(&self, daemon: &'static str, request: &Request, status: u16) {
        let is_written = request.method == "PUT" && status == 200;
        let Some((session, number)) = record_at(&request.target).filter(|_| is_written) else {
            return;
        };
        let kind = kind_of(&request.body);
        let record = json!({"session": session, "number": number, "kind": kind, "daemon": daemon});
        self.history.record("record", record);

        let mut heads = lock(&self.heads);
        let head = heads.entry(session.to_owned()).or_default();
        if number > head.number {
            head.takeovers += u32::from(head.holder.is_some_and(|holder| holder != daemon));
            let holds = !["release", "tombstone"].contains(&kind.as_str());
            (head.number, head.holder) = (number, holds.then_some(daemon));
        }
    }
}

/// The session and the number in `.../SESSION/journal/NUMBER`.
fn record_at(key: &str) -> Option<(&str, u64)> {
    let (scope, number) = key.split_once("/journal/")?;
    Some((scope.rsplit('/').next()?, number.parse().ok()?))
}

/// The first word of the payload's `kind`, which docs/internals/format.md describes.
fn kind_of(record: &[u8]) -> String {
    let text = String::from_utf8_lossy(record);
    let (_, kind) = text.split_once(r#""kind":"#).unwrap_or_default();
    kind.split('"').nth(1).unwrap_or_default().to_owned()
}
