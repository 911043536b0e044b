//! Git in a session's sandbox. It is never run outside one: a repository's settings can name programs.

mod clone;
mod diff;
mod location;
mod remote;
mod run;
mod status;

pub use self::{
    clone::{CLONE_TIMEOUT, Cloning},
    diff::Comparison,
    location::Location,
    remote::{Remote, variable},
    run::last_words,
    status::{Change, Entry, Status},
};
