//! Gives the private temporary directory a short path. Programs make Unix sockets in `TMPDIR`, and the
//! path of a socket may have at most 107 bytes.

use std::os::unix::fs::symlink;

use tempfile::TempPath;

use super::Confinement;
use super::namespaces::TMP;

/// This leaves room for the sockets of Chromium, Python and PostgreSQL.
const MAX_TMPDIR_BYTES: usize = 48;

/// Makes a link in the host's `/tmp`, if `confinement` may need one. Dropping the result removes it.
///
/// The sandbox cannot replace the link. If the host has no writable `/tmp`, the long path stays.
pub(crate) fn create(confinement: &mut Confinement) -> Option<TempPath> {
    let tmp = confinement.tmp.as_ref().filter(|tmp| tmp.len() > MAX_TMPDIR_BYTES)?;
    let link = tempfile::Builder::new().prefix("agentd-").make_in(TMP, |link| symlink(tmp, link));
    let link = link.ok()?.into_temp_path();
    confinement.tmp_link = Some(link.as_os_str().into());
    Some(link)
}
