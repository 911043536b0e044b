//! A container exists only while its session is awake, and commands find it by the reference alone.

use agentd_tests::{Engine, eventually, model};
use serde_json::json;

use super::user::User;

/// The workspace, the home and the temporary directory in every container.
const PATHS: &str = "/workspace/repo /workspace/home /tmp\n";

on_both_engines!(
    pi_sleeps_with_its_container_and_a_message_brings_a_new_one,
    commands_need_only_the_reference_and_reads_start_no_container,
    a_killed_container_is_replaced_at_once_and_only_once,
    the_daemons_warnings_outlast_its_container,
);

fn pi_sleeps_with_its_container_and_a_message_brings_a_new_one(engine: Engine) {
    let user = User::new(engine);
    let session = user.run("--mode rpc").detach();
    let mut events = session.events();
    let edit = "run: pwd; echo 'By the agent.' >> README.md";
    assert!(session.ask(edit).contains("/workspace/repo"));
    assert_eq!(user.world.read("README.md"), "# A project\n");
    let first = user.container(&session);
    events.until("messageRetired");
    session.call("hibernate");
    user.until_no_container(&session.reference);

    user.world.delete_workspace();
    assert_eq!(session.ask("Still there?"), model::answer("Still there?", 1));
    assert_eq!(events.until("messageRetired")["answer"], model::answer("Still there?", 1));
    user.world.directory("workspace");
    assert_ne!(user.container(&session), first);
    user.session_command("exec", &session, "-- git diff --name-only")
        .output()
        .prints("README.md\n");

    assert!(
        user.inspect(&session)["Mounts"]
            .as_array()
            .expect("a list")
            .iter()
            .all(|mount| mount["Type"] == "bind")
    );
    session.call("destroy");
    assert_eq!(user.containers(&session.reference), [""; 0]);
    assert_eq!(user.references_in("sandboxes"), [""; 0]);
    session.command("inspect --json").output().is_refused_with(1, "SESSION_NOT_FOUND");
}

fn commands_need_only_the_reference_and_reads_start_no_container(engine: Engine) {
    let user = User::new(engine);
    user.configure("[presets.tiny]\ncpus = 0.5\nmemory = '300m'");
    let script =
        "trap 'echo signalled' USR1; echo ready; while :; do read -r line && echo $line; done";
    let session = user.run("--mode rpc --preset tiny").sh(script).detach();
    let attach = session.attach();
    attach.until_stdout("ready\n");
    let limits = &user.inspect(&session)["HostConfig"];
    assert_eq!(limits["Memory"], json!(300 << 20));
    assert_eq!(limits["NanoCpus"], json!(500_000_000));
    let listed = &user.world.agentd("session list --json").output().json()[0];
    assert_eq!(listed["sandbox"], json!({ "provider": engine.name(), "preset": "tiny" }));
    assert!(listed["workspace"] == "/workspace/repo" && listed["pid"].is_u64(), "{listed}");
    session.call("signal USR1");
    attach.until_stdout("signalled\n");
    user.session_command("exec", &session, "").sh("echo work > made").output().succeeds();
    let paths = r#"echo "$PWD $HOME $TMPDIR" | tee /tmp/paths ~/paths"#;
    user.session_command("exec", &session, "").sh(paths).output().prints(PATHS);
    let fork = session.call("fork")["ref"].as_str().expect("a reference").to_owned();
    session.call("checkpoint --label kept");
    session.call("hibernate --force");
    user.until_no_container(&session.reference);

    let out = user.world.directory("out");
    user.session_command("fs get", &session, "made").arg(out.join("made")).output().succeeds();
    assert_eq!(user.world.read(out.join("made")), "work\n");
    session.command("export -o").arg(out.join("all.tar")).output().succeeds();
    assert_eq!(user.world.shell("tar -xOf ../out/all.tar --wildcards '*made'"), "work\n");
    session.command("attach --no-follow").output().prints("ready\nsignalled\n");
    session.command("signal INT --json").output().is_refused_with(1, "SESSION_NOT_RUNNING");
    assert_eq!(session.state(), "hibernated");
    assert_eq!(user.containers(&session.reference), [""; 0]);

    // Another daemon that shares the store must not run the session outside a container.
    let state = user.world.directory("other");
    let store = user.state_dir().join("store");
    let address = format!("unix:{}", state.join("agentd.sock").display());
    let other =
        user.world.agentd("serve --state-dir").arg(&state).arg("--store").arg(store).spawn();
    let on_other = |command| {
        user.session_command(command, &session, "--json --addr")
            .arg(&address)
            .arg("--token-file")
            .arg(state.join("token"))
    };
    eventually("the other daemon answers", || on_other("session inspect").output().is_success());
    on_other("session send").arg("hello").output().is_refused_with(1, "SANDBOX_REQUIRED");
    drop(other);

    user.session_command("fs mkdir", &session, "new").output().succeeds();
    session.send("after the wake");
    attach.until_stdout("after the wake\n");
    let in_fork = user.world.agentd("exec").arg(&fork).sh("pwd; cat made");
    in_fork.output().prints("/workspace/repo\nwork\n");
    assert_eq!(user.containers(&fork).len(), 1);

    session.call("stop");
    attach.finish().succeeds();
    user.until_no_container(&session.reference);
    session.command("send --json late").output().is_refused_with(1, "SESSION_ENDED");
    session
        .command("restore --json -C")
        .arg(out.join("new"))
        .output()
        .is_refused_with(1, "INVALID_ARGUMENT");
    session.call("restore");
    user.session_command("exec", &session, "-- ls -d new").output().prints("new\n");
}

fn a_killed_container_is_replaced_at_once_and_only_once(engine: Engine) {
    let user = User::new(engine);
    // Containers use the local daemon's lease. With one this long, a wake that waited for it would fail.
    let serve = user.world.agentd("serve --lease 1h").spawn();
    eventually("the local daemon runs", || user.world.on_demand_daemon().is_some());
    let session = user.run("--mode rpc -- cat").detach();
    user.session_command("exec", &session, "").sh("echo saved > file").output().succeeds();
    session.call("checkpoint");
    let kill = || {
        user.engine_output(&format!("kill {}", user.container(&session)));
        eventually("the loss shows", || session.state() == "failed");
    };
    kill();
    user.session_command("fs cat", &session, "file").output().prints("saved\n");

    let exec = || {
        user.session_command("exec", &session, "")
            .sh("cat file; readlink /proc/self/ns/uts")
            .spawn()
    };
    let [one, two, three] = [exec(), exec(), exec()].map(|exec| exec.finish().succeeds().text());
    assert!(one.starts_with("saved\n") && one == two && two == three, "{one} {two} {three}");

    user.engine_output(&format!("stop {}", user.container(&session)));
    assert_eq!(session.state(), "hibernated");
    session.call("restore");
    kill();
    session.call("destroy");
    user.until_no_container(&session.reference);
    assert_eq!(user.references_in("sandboxes"), [""; 0]);
    drop(serve);
}

fn the_daemons_warnings_outlast_its_container(engine: Engine) {
    let user = User::new(engine);
    let session = user.run("--mode rpc -- cat").detach();
    let directory = user.state_dir().join("sandboxes").join(&session.reference);
    // On its next call, the daemon warns that its token file is empty.
    user.world.write(directory.join("run/state/token"), "");
    session.call("hibernate --force");
    user.until_no_container(&session.reference);
    let log = user.world.read(directory.join("log"));
    assert!(log.contains("keeping the last good"), "{log}");
}

#[test]
fn a_label_that_is_set_in_a_container_selects_its_session_once_the_container_is_gone() {
    let user = User::new(Engine::Docker);
    user.world.agentd("run -p -- true").output().succeeds();
    let session = user.run("--mode rpc --label team=a -- cat").detach();
    let listed = |label: &str| {
        let found = user.world.agentd("session list --json --label").arg(label).output().json();
        found[0]["ref"] == json!(session.reference)
    };
    assert!(listed("team=a"));
    session.call("label team=b");
    session.call("hibernate");
    user.until_no_container(&session.reference);
    assert!(listed("team=b") && !listed("team=a"));
}
