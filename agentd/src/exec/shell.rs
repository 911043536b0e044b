//! Runs a line in a shell, and remembers the directory in which it ends.
//!
//! The shell itself writes that to a file in the session's home, so checkpoints carry it.

use std::{
    ffi::{OsStr, OsString},
    io::Read,
    path::{Path, PathBuf},
};

use agentd_sandbox::find_program;
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};

use crate::process::ProcessSpec;

const DIRECTORY_FILE: &str = ".agentd-directory";
const MAX_DIRECTORY_BYTES: u64 = 4096;

/// Takes the file, the workspace and the line. A directory in the workspace is written relative to
/// it, since a wake may move it. A line that stays put writes nothing, and so undoes no other's `cd`.
const REMEMBER: &str = concat!(
    r#"_agentd_file=$1 _agentd_root=$2 _agentd_start=$PWD; "#,
    r#"trap '[ "$PWD" = "$_agentd_start" ] || { _agentd_end=${PWD%/}/.; "#,
    r#"printf %s "${_agentd_end#"$_agentd_root"/}" >|"$_agentd_file"; }' EXIT; "#,
    r#"eval "shift 3; $3""#,
);

/// Makes `command` run `line`. With a home and a workspace, its last directory is remembered.
pub fn wrap(command: &mut ProcessSpec, line: &OsStr, remember: Option<(&Path, &Path)>) {
    let path = command.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| &**path);
    let has_bash = find_program("bash".as_ref(), path, &command.cwd).is_some();
    command.program = if has_bash { "bash" } else { "/bin/sh" }.into();
    let words: Vec<OsString> = match remember {
        None => vec!["--".into(), line.into()],
        Some((home, workspace)) => {
            let (name, file) = (command.program.clone(), home.join(DIRECTORY_FILE));
            vec![REMEMBER.into(), name.into(), file.into(), workspace.into(), line.into()]
        }
    };
    command.args = ["-c".into()].into_iter().chain(words).collect();
}

/// Where the last line ended: absolute, or relative to the workspace. It reads a file.
pub fn last_directory(home: &Path) -> Option<PathBuf> {
    let home = Dir::open_ambient_dir(home, ambient_authority()).ok()?;
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(nix::libc::O_NONBLOCK);
    let mut text = String::new();
    let file = home.open_with(DIRECTORY_FILE, &options).ok()?;
    file.take(MAX_DIRECTORY_BYTES).read_to_string(&mut text).ok()?;
    Some(text).filter(|text| !text.is_empty()).map(PathBuf::from)
}

pub fn forget_directory(home: &Path) {
    std::fs::remove_file(home.join(DIRECTORY_FILE)).ok();
}
