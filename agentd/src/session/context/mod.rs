//! What all the sessions of one daemon share: its settings, its store and its directories.

mod container;
mod daemon;
mod paths;
mod progress;
mod ready_templates;
mod secret_cache;
mod session_names;
mod session_store;
mod settings;

pub use self::{
    container::ContainerSettings,
    daemon::DaemonContext,
    paths::{SessionPaths, remove_tree},
    progress::{ProgressEntry, ProgressOperation},
    ready_templates::RestoredTemplate,
    settings::SessionSettings,
};
