//! Clones into a live workspace. The clone is made aside, and gets its name only when it is whole.

use std::{
    ffi::OsStr,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    time::Duration,
};

use agentd_types::{ApiError, ErrorCode, Result, cannot};
use cap_std::{ambient_authority, fs::Dir};
use rustix::{
    fs::{self, AtFlags, Gid, Mode, OFlags, Uid},
    io::Errno,
};

use super::{
    Location, Remote,
    run::{self, Git},
    variable,
};
use crate::{disk::unblock, exec::Site};

/// How long a clone may take, unless its caller says otherwise.
pub const CLONE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// It has no `Debug`, because of the token.
pub struct Cloning {
    remote: Remote,
    pub directory: Location,
    pub depth: Option<u32>,
    pub token: Option<String>,
    pub timeout: Duration,
}

impl Cloning {
    pub fn new(remote: Remote, directory: Option<Location>) -> Result<Self> {
        let directory = directory.map_or_else(|| Location::new(remote.name().as_ref()), Ok)?;
        // The daemon does the move, and the policy may keep git's settings from being written.
        if directory.path().file_name().is_none() || directory.path().iter().any(|it| it == ".git")
        {
            let message = format!("cannot clone into {directory}");
            return Err(ApiError::invalid(message, "Name a subdirectory outside `.git`."));
        }
        Ok(Self { remote, directory, depth: None, token: None, timeout: CLONE_TIMEOUT })
    }

    /// Must be run to its end, so that it can clear up. `cancelled` makes it stop early.
    pub async fn run(self, site: &Site<'_>, cancelled: impl Future<Output = ()>) -> Result<()> {
        let (path, directory) = (site.workspace.to_owned(), self.directory.clone());
        let workspace = unblock(move || {
            let workspace =
                Dir::open_ambient_dir(&path, ambient_authority()).map_err(cannot("open", &path))?;
            check_vacant(&workspace, directory.path()).map_err(|it| unusable(&directory, &it))?;
            Ok::<_, ApiError>(workspace)
        })
        .await?;
        let unique = getrandom::u64()
            .map_err(|error| ApiError::new(ErrorCode::Internal, error, "Retry."))?;
        let aside = format!(".agentd-clone-{unique:016x}");

        let fetched = self.fetch(site, &aside, cancelled).await;
        let directory = self.directory;
        unblock(move || {
            let placed = fetched.and_then(|()| {
                place(&workspace, &aside, directory.path()).map_err(|it| unusable(&directory, &it))
            });
            if placed.is_err()
                && let Err(error) = workspace.remove_dir_all(&aside)
                && error.kind() != io::ErrorKind::NotFound
            {
                tracing::warn!(%error, aside, "cannot remove a failed clone");
            }
            placed
        })
        .await
    }

    async fn fetch(
        &self,
        site: &Site<'_>,
        aside: &str,
        cancelled: impl Future<Output = ()>,
    ) -> Result<()> {
        let mut command = run::command(site, self.remote.arguments(self.depth, aside));
        // Never the daemon's own token: the agent is running, and can read git's environment.
        let own = || self.remote.find_token(|name| variable(&command.env, name));
        let token = self.token.clone().or_else(own);
        self.remote.authorize(&mut command.env, token);
        let mut git = Git::start(site, command).await?;
        let outcome = tokio::select! {
            said = git.complaint() => said.map_or(Ok(()), |said| Err(self.remote.explain(&said))),
            () = tokio::time::sleep(self.timeout) => {
                let message = format!("the clone took over {:?}", self.timeout);
                Err(ApiError::new(ErrorCode::GitFailed, message, "Raise --timeout, or pass --depth."))
            }
            () = cancelled => Err(ApiError::new(ErrorCode::GitFailed, "the clone was cancelled", "Retry.")),
        };
        git.kill().await;
        outcome
    }
}

/// Refuses early what [`place`] would refuse after the download.
fn check_vacant(workspace: &Dir, target: &Path) -> io::Result<()> {
    let opened = target.iter().try_fold(workspace.as_fd().try_clone_to_owned()?, descend);
    match opened {
        Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
        Ok(directory) => match Dir::from(directory).entries()?.next() {
            None => Ok(()),
            Some(_) => Err(Errno::NOTEMPTY.into()),
        },
    }
}

/// Moves `aside` to `target`. Missing parents are made for the clone's owner.
fn place(workspace: &Dir, aside: &str, target: &Path) -> io::Result<()> {
    let clone = fs::statat(workspace, aside, AtFlags::SYMLINK_NOFOLLOW)?;
    let mut names = target.iter();
    let last = names.next_back().ok_or(Errno::INVAL)?;
    let mut parent = workspace.as_fd().try_clone_to_owned()?;
    for name in names {
        let is_new = fs::mkdirat(&parent, name, Mode::from_raw_mode(0o777)).is_ok();
        parent = descend(parent, name)?;
        if is_new && fs::fstat(&parent)?.st_uid != clone.st_uid {
            let (user, group) = (Uid::from_raw(clone.st_uid), Gid::from_raw(clone.st_gid));
            fs::fchown(&parent, Some(user), Some(group))?;
        }
    }
    Ok(fs::renameat(workspace, aside, parent, last)?)
}

/// Follows no link.
fn descend(parent: OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

fn unusable(directory: &Location, error: &io::Error) -> ApiError {
    let fix = "Name a missing or empty directory, with no link on the way to it.";
    ApiError::invalid(format!("cannot clone into {directory}: {error}"), fix)
}
