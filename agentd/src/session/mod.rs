//! Sessions: who owns each one, what it is doing, and how it sleeps and wakes.
//!
//! A call goes from the `registry` to the session's `task`. The task claims the session for a
//! `tenure`, `wake`s its files, `launch`es its agent and `run`s it as the `machine` directs. `life`
//! strings these together, up to the release.

mod archive;
mod command;
mod create;
mod diagnose;
mod enclosure;
mod error;
mod execs;
mod feed;
mod files;
mod filter;
mod follow;
mod fork;
mod host;
mod inbox;
mod inspect;
mod labels;
mod launch;
mod ledger;
mod life;
mod listing;
mod live;
mod machine;
mod progress;
mod record;
mod reference;
mod registry;
mod repository;
mod run;
mod save;
mod stored;
mod task;
mod tenure;
mod variables;
mod waiters;
mod wake;
mod watcher;

pub use self::{
    archive::Archive,
    command::{Command, Creation, Letter, Receipt, Restoration, Typed},
    diagnose::{Check, Diagnosis, diagnose},
    enclosure::Containment,
    filter::Filter,
    follow::{Follow, Follower},
    host::{Host, Settings},
    inspect::Inspection,
    labels::{Labels, check_labels},
    listing::Page,
    live::{Live, Visit},
    record::{Approve, Spec, Status},
    reference::SessionRef,
    registry::Registry,
    repository::Repository,
    save::Taken,
    variables::Variables,
    watcher::{Sighting, Watcher},
};
