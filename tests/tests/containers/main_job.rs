//! The whole path with real containers: `pi` runs confined in one, and wakes in another.

use agentd_tests::{ContainerDaemon, Session, World, eventually, model};

/// No capability, no writable root, and a user whom the image does not know.
const LOCKED_DOWN: &str = "--cap-drop ALL --read-only --security-opt no-new-privileges \
    --user 4242:4343 --volume /var/lib/agentd --volume /workspace --tmpfs /tmp";

const MAKE_PROJECT: &str = "
    mkdir -p /workspace/repo/src/empty; cd /workspace/repo; echo '# A project' > README.md
    git config --global user.name 'A User'; git config --global user.email user@example.com
    git init -q; git add .; git commit -qm 'Start the project'
    echo 'exit 0' > src/tool; chmod 750 src/tool; ln src/tool hard-link; ln -s nowhere dangling
    head -c 300000 /dev/urandom > blob; chmod 400 blob";
const LIST_FILES: &str = r"cd /workspace/repo
    { find . -printf '%p %y %m %n %U %T@ %l\n'; find . -type f -exec sha256sum {} +; } | sort";
const EDIT: &str = "run: echo 'A line by the agent.' >> README.md";

fn start_pi(daemon: &ContainerDaemon, flags: &str) -> Session {
    daemon.shell(MAKE_PROJECT);
    let session = daemon.agentd("run --mode rpc -C /workspace/repo").words(flags).detach();
    session.ask(EDIT);
    session
}

fn sleeps_and_wakes_in_another_container(options: &str) {
    let world = World::on_s3();
    let escape = "run: echo escaped > /workspace/canary || echo refused";
    let first = ContainerDaemon::start(&world, options, "--exit-when-idle");
    first.shell("mkdir /workspace/other; echo untouched > /workspace/canary");
    // This keeps the daemon from exiting until the test has inspected the container.
    let other = first.agentd("run --mode rpc -C /workspace/other -- cat").detach();
    let session = start_pi(&first, "--idle-timeout 2s");

    assert_eq!(session.call("inspect")["confinement"]["tier"], "base");
    assert!(session.ask(escape).contains("refused"));
    assert_eq!(first.shell("cat /workspace/canary"), "untouched\n");
    // The control: only confinement kept the agent from the canary.
    first.agentd("run -p --no-sandbox -C /workspace/other").arg(escape).output().succeeds();
    assert_eq!(first.shell("cat /workspace/canary"), "escaped\n");

    let files = first.shell(LIST_FILES);
    other.hibernate();
    first.docker("wait").output().prints("0\n");
    drop(first);

    let second = ContainerDaemon::start(&world, options, "");
    let session = second.session(&session.reference);
    assert_eq!(second.shell("ls -A /workspace"), "");
    assert_eq!(session.state(), "hibernated");
    assert_eq!(session.ask("Still there?"), model::answer("Still there?", 2));
    assert_eq!(world.model.request_for("Still there?").earlier, [EDIT, escape]);
    assert_eq!(second.shell(LIST_FILES), files);
    let exec = second.agentd("exec").arg(&session.reference);
    exec.sh("git fsck && git diff --name-only").output().prints("README.md\n");
}

fn is_killed_in_a_turn_and_goes_on_in_another_container(options: &str) {
    let world = World::on_s3();
    let first = ContainerDaemon::start(&world, options, "--lease 5s");
    let session = start_pi(&first, "");
    // The turn cannot end in the first container.
    let task =
        "run: echo begun >> work; test -e /workspace/second || sleep 600; echo ended >> work";
    session.send(task);
    session.send("queued");
    eventually("the tool runs", || !first.shell("find /workspace/repo -name work").is_empty());
    first.docker("kill").output().succeeds();
    first.docker("wait").output().prints("137\n");
    drop(first);

    let second = ContainerDaemon::start(&world, options, "");
    second.shell("touch /workspace/second");
    let session = second.session(&session.reference);
    let send = session.command("send last --idempotency-key last");
    eventually("the dead daemon's lease is over", || send.clone().output().is_success());
    assert_eq!(session.ask("recall"), [EDIT, task, "queued", "last"].join("\n"));
    assert_eq!(
        second.shell("cd /workspace/repo; git fsck; cat README.md work"),
        "# A project\nA line by the agent.\nbegun\nended\n"
    );
}

#[test]
fn a_session_outlives_a_default_container() {
    sleeps_and_wakes_in_another_container("");
}

#[test]
fn a_session_outlives_a_locked_down_container() {
    sleeps_and_wakes_in_another_container(LOCKED_DOWN);
}

#[test]
fn docker_kill_of_a_default_container_loses_no_message() {
    is_killed_in_a_turn_and_goes_on_in_another_container("");
}

#[test]
fn docker_kill_of_a_locked_down_container_loses_no_message() {
    is_killed_in_a_turn_and_goes_on_in_another_container(LOCKED_DOWN);
}
