//! Finds the programs under test and the tools that they need. Each is prepared once per test run.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::Agent;

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is a workspace member")
}

/// The directory of `agentd`, `sandbox-exec` and the tests' own programs. It is `AGENTD_BIN_DIR` if that
/// is set. Otherwise it is Cargo's output directory, and the first call rebuilds the binaries.
pub fn binaries() -> &'static Path {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("AGENTD_BIN_DIR") {
        Some(directory) => repository().join(directory),
        None => build(),
    });
    &DIRECTORY
}

/// The directory of `node`, `pi` and the other tools that `scripts/setup` fetches.
pub(crate) fn tools() -> &'static Path {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        run(&mut Command::new(repository().join("scripts/setup")));
        repository().join(".tools/bin").canonicalize().expect("scripts/setup makes .tools/bin")
    });
    &DIRECTORY
}

/// The directory in which `scripts/setup-toolchains` puts Go, pnpm, PostgreSQL and the like.
pub fn toolchains() -> &'static Path {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        run(&mut Command::new(repository().join("scripts/setup-toolchains")));
        repository()
            .join(".tools/toolchains")
            .canonicalize()
            .expect("the script makes its directory")
    });
    &DIRECTORY
}

/// The directory of an agent's program, which is fetched if need be.
pub(crate) fn agent_directory(agent: Agent) -> PathBuf {
    if agent == Agent::Pi {
        return tools().to_owned();
    }
    run(Command::new(repository().join("scripts/setup-agents")).arg(agent.to_string()));
    let directory = repository().join(format!(".tools/agents/{agent}/bin"));
    directory.canonicalize().expect("scripts/setup-agents makes the agent's directory")
}

/// The directory of the scripts that run `docker` and `podman` in a cleared environment. Only a
/// test that `scripts/containers` started has one.
pub(crate) fn engine_wrappers() -> Option<&'static Path> {
    static DIRECTORY: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::var_os("AGENTD_TEST_ENGINES").map(PathBuf::from));
    DIRECTORY.as_deref()
}

/// `cargo test` does not build the binaries of other packages, so they may be missing or stale.
fn build() -> PathBuf {
    let test = env::current_exe().expect("find the test executable");
    let directory = test.ancestors().nth(2).expect("tests run from TARGET/PROFILE/deps");
    let target = directory.parent().expect("tests run from TARGET/PROFILE/deps");

    let mut cargo = Command::new(env!("CARGO"));
    // Naming a test selects the features that `cargo test` used, so no dependency is built twice.
    cargo.args(["build", "--workspace", "--bins", "--test", "e2e", "--target-dir"]).arg(target);
    if let Some(profile) = directory.file_name().filter(|name| *name != "debug") {
        cargo.arg("--profile").arg(profile);
    }
    // These variables describe the test's package, and Cargo rebuilds `ring` whenever one of them
    // changes.
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    run(cargo.current_dir(repository()));
    directory.to_owned()
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
