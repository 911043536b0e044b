//! `--run-as` drops root's privileges. Any other user is refused, so each test has a branch for
//! both cases.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::canaries::Canaries;
use super::fixture::{Fixture, is_root, probing};

#[track_caller]
fn assert_refused(fixture: &Fixture, policy: &str, cause: &str) {
    for launcher in fixture.launchers(policy) {
        launcher.words("-- touch ran").output().is_refused(1).mentions(cause);
    }
    assert!(!fixture.world.workspace.join("ran").exists());
}

#[test]
fn the_agent_runs_as_the_named_user_and_owns_what_it_makes() {
    let fixture = Fixture::new();
    if !is_root() {
        return assert_refused(&fixture, "--run-as 0", "root");
    }
    let user = fixture.give_workspace_to_new_user();
    let script = r#"set -e; touch ~/file "$TMPDIR/file" made; id -ru; id -u; id -G"#;
    for launcher in fixture.launchers(&format!("--run-as {user}:{user}")) {
        launcher.sh(script).output().prints(format!("{user}\n").repeat(3));
        let made = fixture.world.workspace.join("made");
        let metadata = made.metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (user, user));
        fs::remove_file(made).unwrap();
    }
}

#[test]
fn roots_files_are_closed_to_the_named_user_even_where_the_policy_allows_them() {
    let fixture = Fixture::new();
    let canaries = Canaries::new();
    if !is_root() {
        fixture.world.write("policy.toml", "run_as = \"root\"\n");
        return assert_refused(&fixture, "--policy policy.toml", "root");
    }
    let user = fixture.give_workspace_to_new_user();
    fixture.world.write("policy.toml", format!("run_as = \"{user}:{user}\"\n"));
    // Root's group may use the file too, which shows that the group is dropped along with the user.
    fs::set_permissions(&canaries.file, Permissions::from_mode(0o660)).unwrap();
    let actions = ["read", "append"].map(|verb| format!("{verb} {}", canaries.file));
    for (policy, answer) in [("--policy policy.toml", "EACCES\n"), ("", "allowed\n")] {
        for launcher in fixture.launchers(&format!("--write {} {policy}", canaries.directory)) {
            probing(launcher, &actions).output().prints(answer.repeat(2));
        }
    }
}

#[test]
fn an_unknown_user_is_refused_by_name() {
    assert_refused(&Fixture::new(), "--run-as no-such-user", "no-such-user");
}
