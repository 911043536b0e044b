//! What cannot run in a container is refused, and leaves nothing behind.

use std::os::unix::fs::symlink;

use agentd_tests::Engine;

use super::User;

on_both_engines!(a_start_that_fails_says_why_and_leaves_nothing);

fn a_start_that_fails_says_why_and_leaves_nothing(engine: Engine) {
    let user = User::new(engine);
    user.configure("[presets.absent]\nimage = 'localhost/agentd-no-such-image'");
    let empty = user.world.directory("empty");
    symlink("/bin/cp", empty.join("cp")).expect("make a link");

    let no_socket = format!("unix://{}", empty.join("docker.sock").display());
    let no_engine =
        user.run("-p --json -- true").env("PATH", &empty).env("DOCKER_HOST", no_socket).output();
    no_engine.is_refused_with(1, "SANDBOX_UNAVAILABLE").mentions(&format!("cannot run {engine}"));
    let no_image = user.run("-p --json --preset absent -- true").output();
    no_image.is_refused_with(1, "SANDBOX_UNAVAILABLE").mentions("has no image");
    user.run("-p -- no-such-program").output().is_refused(1).mentions("no-such-program");
    let host_path = user.run("-p --read").arg(&user.world.canary).words("-- true").output();
    host_path.is_refused(1).mentions("canary").mentions("paths of the image");

    assert_eq!(user.references_in("sandboxes"), [""; 0]);
    assert_eq!(user.references_in("store"), [""; 0]);
    let mounts = user.ask_engine("ps -a --no-trunc --format {{.Mounts}}");
    assert!(!mounts.contains(user.state_dir().to_str().expect("a UTF-8 path")), "{mounts}");
    user.run("-p --read /opt -- true").output().succeeds();
}

#[test]
fn what_makes_no_sense_with_a_container_is_refused_before_one_starts() {
    let user = User::new(Engine::Docker);
    user.configure("[presets.mine]");
    let unknown = user.world.agentd("run -p --sandbox-provider modal -- true").output();
    unknown.is_refused(1).mentions("local, docker, podman");
    let local = user.world.agentd("run -p --preset small -- true").output();
    local.is_refused(1).mentions("--sandbox-provider");
    for (words, cause) in [
        ("--preset huge", "default, large, mine, small"),
        ("--no-session", "--no-session"),
        ("--run-as nobody", "--run-as"),
        ("--cwd ..", "not in the workspace"),
        ("--write .git", "/workspace/repo"),
        ("-C ..", "overlaps"),
        ("-C README.md", "as a directory"),
    ] {
        user.run(words).words("-p -- true").output().is_refused(1).mentions(cause);
    }
    user.configure("memroy = '1g'");
    user.run("-p -- true").output().is_refused(1).mentions("memroy");
    assert_eq!(user.references_in("sandboxes"), [""; 0]);
}
