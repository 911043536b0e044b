//! Access to local directory trees. It follows no symbolic link, and works at any depth and
//! whatever the modes of the directories.

mod descriptor;
mod directory_table;
mod entries;
mod mount_id;
mod permission_guard;
mod remove;
mod root_handle;
mod stat;
pub mod xattrs;

pub use descriptor::{descriptor_path, set_mode};
pub use directory_table::{DirectoryIndex, DirectoryTable, ROOT_DIRECTORY, join_path};
pub use entries::{STAGING_DIRECTORY, is_empty_directory, read_names};
pub use mount_id::MountId;
pub use permission_guard::PermissionGuard;
pub use remove::{remove_entry, remove_tree};
pub use root_handle::{RootHandle, has_vanished};
pub use stat::{FileStat, Inode, TIMESTAMP_MARGIN, now};
