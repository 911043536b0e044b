//! Furnishing a private home.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use tempfile::TempDir;

use super::built_in;

/// A real home with pi's settings and credentials, and an empty private one.
fn homes() -> (TempDir, PathBuf, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let (real, home) = (dir.path().join("real"), dir.path().join("home"));
    fs::create_dir_all(real.join(".pi/agent")).unwrap();
    fs::create_dir(&home).unwrap();
    fs::write(real.join(".pi/agent/settings.json"), "user's").unwrap();
    fs::write(real.join(".pi/agent/auth.json"), "key").unwrap();
    (dir, real, home)
}

#[test]
fn settings_are_kept_and_secrets_are_replaced_and_unsaved() {
    let ((_dir, real, home), pi) = (homes(), built_in("pi"));
    let (settings, auth) = (home.join(".pi/agent/settings.json"), home.join(".pi/agent/auth.json"));
    pi.furnish(&real, &home).unwrap();
    assert_eq!(fs::read(&settings).unwrap(), b"user's");
    assert_eq!(fs::metadata(&auth).unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&settings, "agent's").unwrap();
    fs::write(&auth, "stale").unwrap();
    pi.furnish(&real, &home).unwrap();
    assert_eq!(fs::read(&settings).unwrap(), b"agent's");
    assert_eq!(fs::read(&auth).unwrap(), b"key");
    assert_eq!(
        pi.unsaved()[..4],
        [
            ".pi/agent/**/*.lock",
            ".pi/agent/mcp-auth.json",
            ".pi/agent/auth.json",
            ".pi/agent/models.json"
        ]
    );
}

#[test]
fn a_link_in_place_of_a_file_is_not_followed() {
    let (dir, real, home) = homes();
    let (canary, absent) = (dir.path().join("canary"), dir.path().join("absent"));
    let auth = home.join(".pi/agent/auth.json");
    fs::create_dir_all(home.join(".pi/agent")).unwrap();
    symlink(&canary, &auth).unwrap();
    symlink(&absent, home.join(".pi/agent/settings.json")).unwrap();
    fs::write(&auth, "through the link").unwrap();

    built_in("pi").furnish(&real, &home).unwrap();
    assert_eq!(fs::read(&canary).unwrap(), b"through the link");
    assert_eq!(fs::read(&auth).unwrap(), b"key");
    assert!(!absent.exists());
}

#[test]
fn a_link_in_place_of_a_directory_is_refused() {
    let (dir, real, home) = homes();
    let outside = dir.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, home.join(".pi")).unwrap();
    assert!(home.join(".pi").is_dir());

    let error = built_in("pi").furnish(&real, &home).unwrap_err();
    assert!(error.to_string().contains(".pi/agent/settings.json"), "{error}");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
}
