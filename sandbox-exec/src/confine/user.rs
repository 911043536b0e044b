//! The user that a sandbox runs as in root's place.

use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use nix::unistd::{self, AccessFlags, Gid, Group, Uid};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::protocol::StartFailure;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// The number, for a user with no account.
    pub(crate) name: String,
    /// The workspace and the private directories, which it must be able to write.
    pub(crate) directories: Vec<OsString>,
}

/// The user and group ids that `USER[:GROUP]` names, each part a name or a number. The group
/// defaults to the account's, or to the user's number if there is no such account.
pub fn resolve_user(spec: &str) -> Result<(u32, u32), Error> {
    User::find(spec).map(|user| (user.uid, user.gid))
}

/// The largest number means "no change" to the kernel, which would leave a process root.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

impl User {
    fn find(spec: &str) -> Result<Self, Error> {
        let unknown = |part| Error::UnknownUser { spec: spec.into(), part };
        let (user, group) = spec.split_once(':').map_or((spec, None), |(u, g)| (u, Some(g)));
        let account = match number(user) {
            Some(uid) => unistd::User::from_uid(Uid::from_raw(uid)),
            None => unistd::User::from_name(user),
        };
        let (uid, own_group, name) = match (account.ok().flatten(), number(user)) {
            (Some(account), _) => (account.uid.as_raw(), account.gid.as_raw(), account.name),
            (None, Some(uid)) => (uid, uid, uid.to_string()),
            (None, None) => return Err(unknown("user")),
        };
        let named = |group| Some(Group::from_name(group).ok()??.gid.as_raw());
        let gid = group.map_or(Some(own_group), |group| number(group).or_else(|| named(group)));
        Ok(Self { uid, gid: gid.ok_or_else(|| unknown("group"))?, name, directories: Vec::new() })
    }

    /// The user to change to, or `None` if an unprivileged process is that user already.
    pub(crate) fn wanted(spec: &str) -> Result<Option<Self>, Error> {
        let user = Self::find(spec)?;
        match (unistd::geteuid().as_raw(), unistd::getegid().as_raw()) {
            (0, _) => Ok(Some(user)),
            present if present == (user.uid, user.gid) => Ok(None),
            _ => Err(Error::NotRoot(spec.into())),
        }
    }

    pub(crate) fn take_over(&self, directory: &Path) -> Result<(), Error> {
        lchown(directory, Some(self.uid), Some(self.gid))
            .map_err(Error::system("give a private directory to the --run-as user"))
    }

    /// Judges by the mode alone.
    pub(crate) fn can_enter(&self, directory: &Path) -> bool {
        directory.metadata().map_or(true, |found| {
            let bit = match (found.uid() == self.uid, found.gid() == self.gid) {
                (true, _) => libc::S_IXUSR,
                (_, true) => libc::S_IXGRP,
                _ => libc::S_IXOTH,
            };
            found.mode() & bit != 0
        })
    }

    /// Becomes this user, with no supplementary group.
    pub(super) fn assume(&self) -> Result<(), StartFailure> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        unistd::setgroups(&[])
            .and_then(|()| unistd::setresgid(gid, gid, gid))
            .and_then(|()| unistd::setresuid(uid, uid, uid))
            .map_err(|errno| StartFailure::User { user: self.name.clone(), errno: errno as i32 })
    }

    /// Asks the kernel, so this process must be the user already.
    pub(super) fn check_directories(&self) -> Result<(), StartFailure> {
        let allows = |path: &Path, flags| unistd::access(path, flags).is_ok();
        for directory in self.directories.iter().map(Path::new).filter(|path| !is_absent(path)) {
            let user = self.name.clone();
            let mut parents = directory.ancestors().skip(1);
            let reached = parents.find(|parent| allows(parent, AccessFlags::F_OK));
            if let Some(closed) = reached.filter(|parent| !allows(parent, AccessFlags::X_OK)) {
                return Err(StartFailure::Closed { user, path: closed.into() });
            }
            if !allows(directory, AccessFlags::W_OK | AccessFlags::X_OK) {
                return Err(StartFailure::Unwritable { user, path: directory.into() });
            }
        }
        Ok(())
    }
}

/// With namespaces, the temporary directory is at `/tmp` and not at its own path.
fn is_absent(path: &Path) -> bool {
    path.try_exists().is_ok_and(|exists| !exists)
}
