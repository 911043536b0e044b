//! Real tools run the same steps unconfined and in both tiers, and must print the same. Their packages
//! come from mirrors on loopback, which only the user's own settings name.

mod git;
mod languages;
mod servers;

use agentd_tests::{Daemon, Invocation, Session, World, toolchains};

/// What a developer does with one tool.
struct Steps<'a> {
    /// Runs once in a new clone of the project.
    install: &'a str,
    /// Uses what `install` has left. It also runs after a wake and in a fork.
    check: &'a str,
    /// What `check` prints.
    expected: &'a str,
}

/// A world that has every toolchain on its `PATH`.
fn world() -> World {
    let world = World::new();
    world.shell(&format!("ln -s {:?}/bin/* ../bin", toolchains()));
    world
}

/// Adds the directories of the home that tools install into to the `PATH`.
fn with_users_path(world: &World, invocation: Invocation) -> Invocation {
    let path = world
        .shell(r#"printf %s ~/.local/share/mise/shims:~/.local/bin:~/.cargo/bin:~/go/bin:"$PATH""#);
    invocation.env("PATH", path)
}

fn exec(daemon: &Daemon, session: &Session, script: &str) -> Invocation {
    daemon.agentd("exec").arg(&session.reference).words("-- sh -ec").arg(script)
}

/// Commits the world's workspace, and runs the steps in clones of it.
///
/// The base tier comes first, while the user has no caches. The namespace tier comes last, when the user
/// has caches and programs of their own.
fn compare(world: &World, steps: Steps) {
    let Steps { install, check, expected } = steps;
    world.shell("git add -A; git commit --allow-empty -qm 'Add the project'");
    let start_daemon = || world.daemon_with(|serve| with_users_path(world, serve));
    let assert_checks = |check: Invocation| {
        check.output().succeeds().has_stdout(expected);
    };
    let start = |daemon: &Daemon, tier: &str| {
        let start = daemon.agentd("run --mode rpc --repository").arg(&world.workspace).words(tier);
        let session = start.words("-- cat").detach();
        exec(daemon, &session, install).output().succeeds();
        assert_checks(exec(daemon, &session, check));
        session.call("hibernate");
        session
    };

    let daemon = start_daemon();
    let session = start(&daemon, "--namespaces off");
    assert_checks(exec(&daemon, &session, check));

    world.shell("git clone -q . ../unconfined");
    let shell = world.program("sh").dir(world.workspace.with_file_name("unconfined")).arg("-ec");
    let shell = with_users_path(world, shell);
    shell.clone().arg(install).output().succeeds();
    assert_checks(shell.arg(check));
    // A session can add programs beside the user's, but cannot replace those.
    world.shell(
        r#"for program in ~/go/bin/* ~/.cargo/bin/* ~/.local/bin/* ~/.local/share/uv/tools/*; do
        mv "$program" "$program-of-the-user" || true; done"#,
    );

    let session = start(&daemon, "--namespaces on");
    daemon.kill_and_delete_state();
    let daemon = start_daemon();
    let fork = daemon.session(session.on(&daemon).call("fork")["ref"].as_str().unwrap());
    for session in [session, fork] {
        assert_checks(exec(&daemon, &session, check));
    }
}
