//! Puts a profile's files into a session's private home.
//!
//! The agent controls that directory and the daemon is not confined, so the daemon never follows a
//! link in it.

use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use agentd_adapters::{HomePath, Profile};
use agentd_types::{ApiError, ErrorCode, Options, Result};
use rustix::{
    fs::{AtFlags, Gid, Mode, OFlags, Uid, chownat, fstat, mkdirat, open, openat, unlinkat},
    io::Errno,
};

use super::regular_file::{read_error, read_regular_file};

/// What to do if the private home already has a file.
#[derive(Clone, Copy, PartialEq)]
enum IfExists {
    Keep,
    Replace,
}

/// Copies the profile's settings and secrets from `real_home` to the private `home`, and writes the
/// files through which `options` reach the agent. Settings that `home` already has are kept.
pub fn prepare_home(
    profile: &Profile,
    options: &Options,
    real_home: Option<&Path>,
    home: &Path,
) -> Result<()> {
    if let Some(real_home) = real_home {
        for path in profile.settings_files() {
            copy_if_present(real_home, home, path, IfExists::Keep)?;
        }
        for path in profile.secret_files() {
            copy_if_present(real_home, home, path, IfExists::Replace)?;
        }
    }
    for file in profile.option_files(options) {
        write_file(home, file.path, file.contents.as_bytes(), IfExists::Replace)
            .map_err(|error| write_error(file.path, &error))?;
    }
    Ok(())
}

/// Whether a file in the real home configures a model provider. An empty JSON object does not.
pub fn has_provider_file(profile: &Profile, real_home: &Path) -> bool {
    profile.provider_files().iter().any(|path| {
        read_regular_file(&real_home.join(path))
            .is_ok_and(|contents| contents.iter().any(u8::is_ascii_alphanumeric))
    })
}

fn copy_if_present(
    real_home: &Path,
    home: &Path,
    path: &HomePath,
    if_exists: IfExists,
) -> Result<()> {
    let original = real_home.join(path);
    match read_regular_file(&original) {
        Ok(contents) => {
            write_file(home, path, &contents, if_exists).map_err(|error| write_error(path, &error))
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(read_error(&original, &error)),
    }
}

fn write_error(path: &HomePath, cause: &io::Error) -> ApiError {
    let path = Path::new(path.as_str());
    ApiError::new(
        ErrorCode::ResumeFailed,
        format!(
            "cannot write {path:?} in the session's home, where links are not followed: {cause}"
        ),
        "Free some disk space, or restore a checkpoint with no link on that path.",
    )
}

fn write_file(
    home: &Path,
    path: &HomePath,
    contents: &[u8],
    if_exists: IfExists,
) -> io::Result<()> {
    let path = path.as_str();
    let (parent_path, name) = path.rsplit_once('/').unwrap_or(("", path));
    let home_metadata = home.metadata()?;
    let parent = create_directories(home, parent_path, &home_metadata)?;
    if if_exists == IfExists::Replace {
        match unlinkat(&parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    // EXCL guarantees a new file, so the write cannot go through a symbolic link or a hard link.
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat(&parent, name, flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => {
            chown_to_home_owner(&file, &home_metadata)?;
            File::from(file).write_all(contents)
        }
        Err(Errno::EXIST) if if_exists == IfExists::Keep => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Opens the directory `path` below `home` one component at a time, and creates the missing ones.
fn create_directories(home: &Path, path: &str, home_metadata: &Metadata) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut directory = open(home, flags, Mode::empty())?;
    for name in path.split_terminator('/') {
        match mkdirat(&directory, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        directory = openat(&directory, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
        chown_to_home_owner(&directory, home_metadata)?;
    }
    Ok(directory)
}

/// With `--run-as` the home belongs to another user, who must be able to use every file in it.
fn chown_to_home_owner(file: &OwnedFd, home_metadata: &Metadata) -> io::Result<()> {
    if fstat(file)?.st_uid != home_metadata.uid() {
        let user = Uid::from_raw(home_metadata.uid());
        let group = Gid::from_raw(home_metadata.gid());
        chownat(file, "", Some(user), Some(group), AtFlags::EMPTY_PATH)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, symlink},
        path::PathBuf,
    };

    use agentd_adapters::Profiles;
    use tempfile::TempDir;

    use super::*;

    const SETTINGS: &str = ".pi/agent/settings.json";
    const SECRET: &str = ".pi/agent/auth.json";

    /// A real home with pi's settings and credentials, and an empty private home.
    struct Homes {
        root: TempDir,
        real: PathBuf,
        private: PathBuf,
    }

    impl Homes {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            let real = root.path().join("real");
            let private = root.path().join("home");
            fs::create_dir_all(real.join(".pi/agent")).unwrap();
            fs::create_dir(&private).unwrap();
            fs::write(real.join(SETTINGS), "user's").unwrap();
            fs::write(real.join(SECRET), "key").unwrap();
            Self { root, real, private }
        }

        fn prepare_for_pi(&self) -> Result<()> {
            let pi = Profiles::built_in().unwrap().get("pi").unwrap();
            prepare_home(&pi, &Options::new(), Some(&self.real), &self.private)
        }
    }

    #[test]
    fn settings_are_kept_and_secrets_are_replaced() {
        let homes = Homes::new();
        let settings = homes.private.join(SETTINGS);
        let secret = homes.private.join(SECRET);
        homes.prepare_for_pi().unwrap();
        assert_eq!(fs::read(&settings).unwrap(), b"user's");
        assert_eq!(fs::metadata(&secret).unwrap().permissions().mode() & 0o777, 0o600);

        fs::write(&settings, "agent's").unwrap();
        fs::write(&secret, "stale").unwrap();
        homes.prepare_for_pi().unwrap();
        assert_eq!(fs::read(&settings).unwrap(), b"agent's");
        assert_eq!(fs::read(&secret).unwrap(), b"key");
    }

    #[test]
    fn a_link_in_place_of_a_file_is_not_followed() {
        let homes = Homes::new();
        let canary = homes.root.path().join("canary");
        let absent = homes.root.path().join("absent");
        let secret = homes.private.join(SECRET);
        fs::create_dir_all(homes.private.join(".pi/agent")).unwrap();
        symlink(&canary, &secret).unwrap();
        symlink(&absent, homes.private.join(SETTINGS)).unwrap();
        fs::write(&secret, "through the link").unwrap();

        homes.prepare_for_pi().unwrap();
        assert_eq!(fs::read(&canary).unwrap(), b"through the link");
        assert_eq!(fs::read(&secret).unwrap(), b"key");
        assert!(!absent.exists());
    }

    #[test]
    fn a_link_in_place_of_a_directory_is_refused() {
        let homes = Homes::new();
        let outside = homes.root.path().join("outside");
        fs::create_dir(&outside).unwrap();
        symlink(&outside, homes.private.join(".pi")).unwrap();
        assert!(homes.private.join(".pi").is_dir());

        let error = homes.prepare_for_pi().unwrap_err();
        assert!(error.message.contains(SETTINGS), "{error}");
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    }
}
