//! The agent does not inherit the descriptors or the variables of the daemon or the caller.

use agentd_tests::{Invocation, World};

use super::fixture::{Fixture, probing};

const SECRET: &str = "canary-secret";
/// Credentials, ways to reach them, and ways to load code.
const WITHHELD: [&str; 6] =
    ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "SSH_AUTH_SOCK", "BASH_ENV", "NODE_OPTIONS", "OTHER"];

fn with_the_canary_open(world: &World, command: Invocation) -> Invocation {
    let script = r#"exec "$@" 3< "$0" 9>> "$0""#;
    command.under(&world.program("sh").arg("-c").arg(script).arg(&world.canary))
}

fn with_secrets(command: Invocation) -> Invocation {
    WITHHELD.iter().fold(command.env("TZ", "Etc/GMT-3"), |command, name| command.env(name, SECRET))
}

#[test]
fn the_agent_inherits_no_descriptor_but_its_standard_streams() {
    let fixture = Fixture::with(with_the_canary_open);
    for launcher in fixture.launchers("").chain(fixture.launchers("--network off")) {
        probing(launcher, &["inherit"]).output().prints("EBADF\n");
    }
    with_the_canary_open(&fixture.world, fixture.unconfined().arg("inherit"))
        .output()
        .prints("allowed\n");
}

#[test]
fn the_environment_is_built_from_an_allow_list() {
    let fixture = Fixture::with(|_, launcher| with_secrets(launcher));
    // The sandbox's first processes were forked from ours, so they may still have our descriptors
    // and variables.
    let script = "env; cat /proc/1/environ /proc/$PPID/environ; true";
    for launcher in fixture.launchers("").map(with_secrets) {
        let output = launcher.clone().sh(script).output();
        let seen = output.succeeds().text();
        assert!(seen.contains("TZ=Etc/GMT-3\n"), "{output}");
        assert!(!seen.contains(SECRET) && !seen.contains(&fixture.daemon.token), "{output}");

        let passed = launcher.words("--pass-env OTHER -- env").output();
        assert_eq!(passed.succeeds().text().matches(SECRET).count(), 1, "{passed}");
    }
    let control = with_secrets(fixture.world.program("env")).output();
    assert_eq!(control.text().matches(SECRET).count(), WITHHELD.len());
}
