//! Reads and changes a workspace for clients.
//!
//! The daemon is not confined, so it never hands the kernel a path from a client or an agent. A
//! `folder` is an open directory, on `disk` or `stored`, that takes one name at a time and follows no
//! link. `tree` resolves links and `..` itself, and all else is built on those two.

mod change;
mod disk;
mod draft;
mod edit;
mod error;
mod folder;
mod git_settings;
mod grep;
mod ignored;
mod pack;
mod read;
mod source;
mod stored;
mod tree;
mod unpack;
mod walk;
mod watch;

pub use self::{
    folder::{Entry, Kind},
    grep::{Grep, Line},
    read::{Limited, Piece},
    source::{OnDisk, Outlet, Source},
    tree::{MAX_DEPTH, Tree},
    walk::Scope,
    watch::{Event, EventKind},
};
