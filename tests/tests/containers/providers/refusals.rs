//! A session that cannot run in a container is refused with the cause, and leaves nothing behind.

use std::os::unix::fs::symlink;

use agentd_tests::{Engine, eventually};

use super::user::User;

on_both_engines!(
    a_start_that_fails_says_why_and_leaves_nothing,
    an_image_whose_agentd_is_missing_or_broken_is_named_as_the_cause,
    a_daemon_that_fails_to_start_gives_its_own_error_and_leaves_it_in_the_log,
);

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
    assert_eq!(user.references_in("store/layers"), [""; 0]);
    let mounts = user.engine_output("ps -a --no-trunc --format {{.Mounts}}");
    assert!(!mounts.contains(user.state_dir().to_str().expect("a UTF-8 path")), "{mounts}");
    user.run("-p --read /opt -- true").output().succeeds();
}

fn an_image_whose_agentd_is_missing_or_broken_is_named_as_the_cause(engine: Engine) {
    let user = User::new(engine);
    let image = format!("localhost/agentd-broken-{}", std::process::id());
    user.configure(&format!("[presets.broken]\nimage = '{image}'"));
    let root = user.world.directory("root");
    let run_in_image_of_root = || {
        user.world.shell("tar -C ../root -cf ../image.tar .");
        user.engine_output(&format!("import ../image.tar {image}"));
        let output = user.run("-p --json --preset broken -- true").output();
        // The engine refuses to remove an image that a container still uses.
        eventually("no container uses the image", || {
            engine.command(&user.world, "rmi").arg(&image).output().is_success()
        });
        output
    };

    let missing = run_in_image_of_root();
    missing.is_refused_with(1, "SANDBOX_UNAVAILABLE").mentions("has no agentd on its PATH");

    // This is a program without the libraries that it needs. Only the container's stderr says so.
    user.world.write(root.join("bin/agentd"), "");
    user.world.shell("cp --preserve=mode /bin/true ../root/bin/agentd");
    let broken = run_in_image_of_root();
    broken.is_refused_with(1, "SANDBOX_UNAVAILABLE").mentions("no such file or directory");
}

fn a_daemon_that_fails_to_start_gives_its_own_error_and_leaves_it_in_the_log(engine: Engine) {
    let user = User::new(engine);
    let profiles = user.world.directory("profiles");
    let _serve = user.world.agentd("serve --profiles-dir").arg(&profiles).spawn();
    eventually("the local daemon runs", || user.world.on_demand_daemon().is_some());
    let session = user.run("--mode rpc -- cat").detach();
    session.call("hibernate --force");
    user.until_no_container(&session.reference);

    // The local daemon has read its profiles already, so only the container's daemon fails.
    user.world.write(profiles.join("broken.toml"), "not a profile");
    let send = session.command("send hello").output();
    send.is_refused(1).mentions("INVALID_ARGUMENT: the container's daemon did not start");
    let log = user.state_dir().join("sandboxes").join(&session.reference).join("log");
    assert!(user.world.read(log).contains(r#"the profile "broken" is invalid"#));
    user.until_no_container(&session.reference);
}

#[test]
fn flags_that_do_not_fit_a_container_are_refused_before_one_starts() {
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
