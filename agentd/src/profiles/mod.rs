//! The file I/O that profiles need, which `agentd-adapters` leaves to the daemon.

mod directory;
mod home;
mod installed_version;
mod regular_file;

pub use self::{
    directory::load,
    home::{has_provider_file, prepare_home},
    installed_version::check_installed_version,
};
