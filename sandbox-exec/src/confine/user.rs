//! The user that a sandbox runs as in place of root, given by `--run-as`.

use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use nix::unistd::{self, AccessFlags, Gid, Group, Uid};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::start_failure::StartFailure;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunAsUser {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// The account's name, or the user id in decimal if there is no account.
    pub(crate) name: String,
    /// The workspace and the private directories. The user must be able to write them.
    pub(crate) directories: Vec<OsString>,
}

/// Returns the user id and group id that `USER[:GROUP]` stands for. Each part is a name or a number.
/// The group defaults to the account's, or to the user id if there is no such account.
pub fn resolve_user(spec: &str) -> Result<(u32, u32), Error> {
    RunAsUser::look_up(spec).map(|user| (user.uid, user.gid))
}

/// Rejects the largest number. The kernel takes that to mean "no change", so the process would stay
/// root.
fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

fn look_up_group(group: &str) -> Option<u32> {
    parse_id(group).or_else(|| Some(Group::from_name(group).ok().flatten()?.gid.as_raw()))
}

impl RunAsUser {
    fn look_up(spec: &str) -> Result<Self, Error> {
        let unknown = |part| Error::UnknownUser { spec: spec.into(), part };
        let Some((user, group)) = spec.split_once(':') else {
            return Self::look_up_account(spec).ok_or_else(|| unknown("user"));
        };
        let user = Self::look_up_account(user).ok_or_else(|| unknown("user"))?;
        let gid = look_up_group(group).ok_or_else(|| unknown("group"))?;
        Ok(Self { gid, ..user })
    }

    /// `user` is a name or a number. A number does not need an account.
    fn look_up_account(user: &str) -> Option<Self> {
        let id = parse_id(user);
        let account = match id {
            Some(uid) => unistd::User::from_uid(Uid::from_raw(uid)),
            None => unistd::User::from_name(user),
        };
        let directories = Vec::new();
        match account {
            Ok(Some(unistd::User { uid, gid, name, .. })) => {
                Some(Self { uid: uid.as_raw(), gid: gid.as_raw(), name, directories })
            }
            _ => id.map(|uid| Self { uid, gid: uid, name: uid.to_string(), directories }),
        }
    }

    /// The user to change to. Returns `None` if this process is unprivileged and is that user already.
    pub(crate) fn from_policy(spec: &str) -> Result<Option<Self>, Error> {
        let user = Self::look_up(spec)?;
        let own_uid = unistd::geteuid();
        if own_uid.is_root() {
            Ok(Some(user))
        } else if own_uid.as_raw() == user.uid && unistd::getegid().as_raw() == user.gid {
            Ok(None)
        } else {
            Err(Error::NotRoot(spec.into()))
        }
    }

    /// Makes this user the owner of `directory`, but not of its contents.
    pub(crate) fn chown(&self, directory: &Path) -> Result<(), Error> {
        lchown(directory, Some(self.uid), Some(self.gid))
            .map_err(Error::system("give a private directory to the --run-as user"))
    }

    /// Looks only at the directory's owner and mode, and not at access control lists.
    pub(crate) fn can_enter(&self, directory: &Path) -> bool {
        let Ok(metadata) = directory.metadata() else { return true };
        let search_bit = if metadata.uid() == self.uid {
            libc::S_IXUSR
        } else if metadata.gid() == self.gid {
            libc::S_IXGRP
        } else {
            libc::S_IXOTH
        };
        metadata.mode() & search_bit != 0
    }

    /// Changes this process to this user, with no supplementary groups.
    pub(super) fn switch_to(&self) -> Result<(), StartFailure> {
        let uid = Uid::from_raw(self.uid);
        let gid = Gid::from_raw(self.gid);
        unistd::setgroups(&[])
            .and_then(|()| unistd::setresgid(gid, gid, gid))
            .and_then(|()| unistd::setresuid(uid, uid, uid))
            .map_err(|errno| StartFailure::ChangeUser {
                user: self.name.clone(),
                errno: errno as i32,
            })
    }

    /// Checks that the user can reach and write its directories. It asks the kernel, so this process
    /// must already have switched to the user.
    pub(super) fn check_directories(&self) -> Result<(), StartFailure> {
        let allows = |path: &Path, flags| unistd::access(path, flags).is_ok();
        for directory in self.directories.iter().map(Path::new) {
            // With namespaces, the temporary directory is at `/tmp` and not at its own path.
            if matches!(directory.try_exists(), Ok(false)) {
                continue;
            }
            let user = self.name.clone();
            let mut parents = directory.ancestors().skip(1);
            if let Some(nearest_visible) = parents.find(|parent| allows(parent, AccessFlags::F_OK))
                && !allows(nearest_visible, AccessFlags::X_OK)
            {
                return Err(StartFailure::UserCannotEnter { user, path: nearest_visible.into() });
            }
            if !allows(directory, AccessFlags::W_OK | AccessFlags::X_OK) {
                return Err(StartFailure::UserCannotWrite { user, path: directory.into() });
            }
        }
        Ok(())
    }
}
