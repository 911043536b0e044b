//! Sessions: who owns each one, what it is doing, and how it sleeps and wakes.
//!
//! A call comes to the `registry`, which answers it or passes it to the session's `task`. The task
//! claims the session in its `journal` for a `tenure`, restores its files, `launch`es its agent and
//! `run`s it as the `machine` directs, up to the release.

mod command;
mod enclosure;
mod error;
mod feed;
mod host;
mod journal;
mod launch;
mod live;
mod machine;
mod pause;
mod progress;
mod registry;
mod run;
mod status;
mod task;
mod tenure;
mod variables;

pub use self::{
    command::{Command, Creation, Letter, Receipt, Restoration, Typed},
    enclosure::Containment,
    host::{Host, Settings},
    launch::{Check, Diagnosis, Repository, diagnose},
    live::{Live, Visit},
    registry::{
        Archive, Filter, Follow, Follower, Inspection, Labels, Page, Registry, Sighting, Watcher,
        check_labels,
    },
    status::Status,
    tenure::save::Taken,
    variables::Variables,
};
