//! Finds what git needs from outside the workspace, and which of its files to protect.
//!
//! This module reads git's files itself. It never runs git, because a repository's settings can make
//! git run other programs, and nothing is confined yet.

mod config;
mod directory;
mod identity;
mod settings;

pub(super) use self::directory::external_directory;
pub(super) use self::identity::identity_config;
pub use self::settings::GIT_SETTINGS;
pub(super) use self::settings::paths_to_protect;
