//! An ordinary command gives the same result in a sandbox as outside, or the user is told why not.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod debugging;
mod denials;
mod git;
mod paths;
mod programs;
mod real_tools;
mod settings;

use agentd_tests::{Daemon, Invocation, World};

/// `sandbox-exec` and `agentd run -p`, each in both tiers.
fn launchers(world: &World, daemon: &Daemon) -> Vec<Invocation> {
    let in_tier = |tier| [world.sandbox_exec(tier), daemon.agentd("run -p").words(tier)];
    ["--namespaces off", "--namespaces auto"].into_iter().flat_map(in_tier).collect()
}

/// Asserts that a script succeeds and prints `expected`, unconfined and in every sandbox.
#[track_caller]
fn assert_same_everywhere(world: &World, script: &str, expected: &str) {
    world.program("sh").arg("-ec").arg(script).output().succeeds().has_stdout(expected);
    let daemon = world.daemon();
    for launcher in launchers(world, &daemon) {
        launcher.words("-- sh -ec").arg(script).output().succeeds().has_stdout(expected);
    }
}

/// Asserts that a script finds `secret` only where it is not confined.
#[track_caller]
fn assert_hidden(world: &World, script: &str, secret: &str) {
    let finds = |shell: Invocation| shell.arg("-c").arg(script).output().text().contains(secret);
    assert!(finds(world.program("sh")), "the control of {script:?}");
    let daemon = world.daemon();
    for launcher in launchers(world, &daemon) {
        assert!(!finds(launcher.words("-- sh")), "{script:?}");
    }
}
