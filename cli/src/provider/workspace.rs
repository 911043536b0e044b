//! Where a new container's files come from, and how a request's paths are read in it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use agentd_client::v1::CreateSessionRequest;
use bytes::Bytes;
use tokio::{fs, process::Command};

use super::WORKSPACE;
use crate::CliError;

pub enum Origin {
    /// A directory that is copied.
    Directory(PathBuf),
    /// A repository on this machine, which the first container can read in order to clone it.
    LocalRepository(PathBuf),
    Remote,
}

impl Origin {
    /// Takes this machine's paths out of `request`. `private` are those that no session may have.
    pub async fn take(
        request: &mut CreateSessionRequest,
        private: &[String],
    ) -> Result<Self, CliError> {
        if !request.repository.is_empty() {
            let path = Path::new(request.repository.trim_start_matches("file://"));
            let is_here = path.is_absolute() && fs::try_exists(path).await.unwrap_or(false);
            if !is_here {
                return Ok(Self::Remote);
            }
            check_apart(&directory(path).await?, private)?;
            return Ok(Self::LocalRepository(path.into()));
        }
        let given = std::mem::take(&mut request.workspace);
        let top = directory(path(&given)).await?;
        check_apart(&top, private)?;
        if !request.cwd.is_empty() {
            let cwd = directory(&top.join(path(&request.cwd))).await?;
            let inner = cwd.strip_prefix(&top).map_err(|_| {
                let message = format!("{} is not in the workspace", cwd.display());
                CliError::invalid(message, "Give --cwd a directory inside the one given to -C.")
            })?;
            request.cwd = Bytes::copy_from_slice(inner.as_os_str().as_bytes());
        }
        let policy = request.policy.iter().flat_map(|it| it.read.iter().chain(&it.write));
        let is_inside = |it: &&Path| it.starts_with(&top) || it.starts_with(path(&given));
        if let Some(inside) = policy.map(path).find(is_inside) {
            return Err(CliError::invalid(
                format!("{} is in the workspace, which becomes {WORKSPACE}", inside.display()),
                "Leave it out: with a container, --read and --write name paths of the image.",
            ));
        }
        Ok(Self::Directory(top))
    }

    /// Makes `target` a copy of the directory, if that is the origin.
    pub(super) async fn copy_to(&self, target: &Path) -> Result<(), CliError> {
        let Self::Directory(source) = self else { return Ok(()) };
        let action = format!("copy the workspace {}", source.display());
        let mut copy = Command::new("cp");
        // Owners are not kept: all must belong to the one user of the container.
        copy.args(["-RP", "--preserve=mode,timestamps,links", "--reflink=auto", "--"]);
        copy.arg(source).arg(target).stdin(Stdio::null()).kill_on_drop(true);
        let output = copy.output().await.map_err(|cause| CliError::system(&action, cause))?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(CliError::system(&action, said.lines().next().unwrap_or("cp was killed")))
    }
}

fn path(bytes: &Bytes) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

async fn directory(path: &Path) -> Result<PathBuf, CliError> {
    // The final dot fails on a file.
    fs::canonicalize(path.join(".")).await.map_err(|cause| {
        let message = format!("cannot use {} as a directory: {cause}", path.display());
        CliError::invalid(message, "Give a directory that exists.")
    })
}

fn check_apart(top: &Path, private: &[String]) -> Result<(), CliError> {
    match private.iter().find(|own| Path::new(own).starts_with(top) || top.starts_with(own)) {
        None => Ok(()),
        Some(own) => Err(CliError::invalid(
            format!("the workspace {} overlaps the daemon's {own}", top.display()),
            "Choose a narrower workspace, or move that path out of it.",
        )),
    }
}
