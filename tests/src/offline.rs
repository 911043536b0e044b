//! Runs a test where nothing can reach the network.

use std::process::Command;
use std::{env, thread};

use crate::binaries::{agent_directory, binaries};
use crate::{Agent, World};

/// Set in the process that runs inside the namespace.
const IS_INSIDE: &str = "AGENTD_TEST_OFFLINE";

/// Runs `test` [`without_network`], in a world where `agent` is installed.
pub fn offline(agent: Agent, test: impl FnOnce(&World)) {
    if env::var_os(IS_INSIDE).is_none() {
        // This may download the agent.
        agent_directory(agent);
    }
    without_network(|| test(&World::with_agent(agent)));
}

/// Runs `test` in a network namespace that has only loopback.
///
/// A process with threads cannot enter a user namespace, so the calling test runs again in a process
/// of its own. It should therefore do nothing but call this.
pub fn without_network(test: impl FnOnce()) {
    if env::var_os(IS_INSIDE).is_some() {
        return test();
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(binaries().join("offline"));
    command.arg(env::current_exe().expect("find the test executable"));
    command.args([&name, "--exact", "--nocapture"]).env(IS_INSIDE, "1");
    let output = command.env("AGENTD_BIN_DIR", binaries()).output().expect("run `offline`");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stderr}{stdout}");
}
