//! Finds what git needs from outside the workspace, and which of its files to protect.
//!
//! This module reads git's files itself. It never runs git, because a repository's settings can make
//! git run other programs, and nothing is confined yet.

mod config;
mod directory;
mod index;
mod programs;
mod protection;
mod user_config;

pub use self::directory::origin_url;
pub(super) use self::directory::{enclosing_repository, external_directory};
pub use self::programs::GitPrograms;
pub use self::protection::GIT_SETTINGS;
pub(super) use self::protection::paths_to_protect;
pub(super) use self::user_config::copy_user_config;
