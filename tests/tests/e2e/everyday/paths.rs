//! A session's workspace and home are at the same paths wherever the host keeps them.

use agentd_tests::{Daemon, Output, Session, TreeSnapshot, World};

const WHERE: &str = r#"pwd -P; echo "$HOME""#;

fn start_managed(world: &World, daemon: &Daemon, flags: &str) -> Session {
    let run = daemon.agentd("run --mode rpc --repository").arg(&world.workspace);
    run.words(flags).detach()
}

fn exec(daemon: &Daemon, session: &Session, script: &str) -> Output {
    daemon.agentd("exec").arg(&session.reference).words("-- sh -ec").arg(script).output()
}

fn fork(daemon: &Daemon, session: &Session) -> Session {
    daemon.session(session.call("fork")["ref"].as_str().unwrap())
}

fn notices(session: &Session) -> String {
    session.history_of("notice").iter().map(|notice| notice["text"].to_string()).collect()
}

#[test]
fn paths_stay_put_in_a_fork_and_under_another_state_directory() {
    let world = World::new();
    let expected = format!("/workspace/repo\n{}\n", world.home.display());
    // The default state directory is in the home that the private one replaces.
    let state = world.home.join(".local/state/agentd");
    let first = world.daemon();
    let session = start_managed(&world, &first, "--namespaces on");
    exec(&first, &session, WHERE).prints(&expected);
    session.ask("hello");
    session.hibernate();
    first.kill_and_delete_state();

    let agentd = |words| {
        world.agentd(words).env("AGENTD_STATE_DIR", &state).env("AGENTD_STORE", &world.store)
    };
    let daemon = agentd("serve").spawn();
    agentd_tests::eventually("the daemon listens", || state.join("agentd.sock").exists());
    let forked = agentd("session fork --json").arg(&session.reference).output().json();
    for reference in [&session.reference, forked["ref"].as_str().unwrap()] {
        agentd("exec").arg(reference).sh(WHERE).output().has_stdout(&expected);
        agentd("session send --wait").arg(reference).arg("recall").output().has_stdout("hello\n");
        let on_host =
            agentd("session inspect --json").arg(reference).output().json()["workspace"].clone();
        let script = format!(
            "cat {on_host}/README.md; ls -A {state:?} {state:?}/workspaces | grep -c -e hs1_ -e token"
        );
        agentd("exec").arg(reference).sh(script).output().has_stdout("# A project\n1\n");
        let events = agentd("session attach --events --no-follow").arg(reference).output().text();
        assert!(!events.contains("moved"), "{events}");
    }
    drop(daemon);
}

#[test]
fn the_base_tier_tells_the_user_and_the_agent_of_a_move() {
    let world = World::new();
    let daemon = world.daemon();
    let session = start_managed(&world, &daemon, "--namespaces off");
    session.ask("hello");
    let forked = fork(&daemon, &session);
    forked.ask("first");
    forked.ask("second");
    assert!(notices(&forked).contains("the workspace moved from"));
    assert!(notices(&forked).contains("the home moved from"));
    let requests = world.model.requests().into_iter();
    let told = requests
        .filter(|request| request.body.contains("While you were asleep, the workspace moved from"));
    let told: Vec<_> =
        told.map(|request| request.body.matches("the workspace moved").count()).collect();
    assert_eq!(told, [1, 1]);
}

#[test]
fn a_session_gets_its_fixed_paths_back_and_one_that_began_without_keeps_its_own() {
    let world = World::new();
    world.write(world.home.join(".cargo/registry/kept"), "shared\n");
    world.shell("cd ~/.cargo; touch .package-cache .package-cache-mutate");
    let strict = world.daemon_with(|serve| serve.env("AGENTD_NAMESPACES", "fail:proc"));
    let usual = world.daemon();
    let is_fixed = |daemon: &Daemon, session: &Session| {
        let output =
            exec(daemon, session, r#"pwd -P; cat "${CARGO_HOME:-$HOME/.cargo}/registry/kept""#);
        session.on(daemon).call("hibernate");
        assert!(output.text().ends_with("shared\n"), "{output}");
        output.text().starts_with("/workspace/repo")
    };
    let session = start_managed(&world, &usual, "-- cat");
    assert_eq!(
        [&usual, &strict, &usual].map(|daemon| is_fixed(daemon, &session)),
        [true, false, true]
    );
    assert!(notices(&session).contains("the workspace moved from /workspace/repo"));
    let session = start_managed(&world, &strict, "-- cat");
    assert_eq!([&strict, &usual].map(|daemon| is_fixed(daemon, &session)), [false, false]);
}

#[test]
fn the_home_has_the_users_tools_and_takes_the_sessions_own_but_has_no_secret() {
    let world = World::new();
    world.shell(
        r#"cd; mkdir -p .local/bin .nvm/versions ../disk/rustup; ln -s ../disk/rustup .rustup
        printf '#!/bin/sh\necho users\n' >.local/bin/tool; chmod +x .local/bin/tool
        ln -s tool .local/bin/alias; echo nvm >.nvm/nvm.sh; ln -s nvm.sh .nvm/link; echo rustup >.rustup/file
        echo SECRET >.nvm/.npmrc"#,
    );
    let path = format!("{}/.local/bin:/usr/bin:/bin", world.home.display());
    let before = TreeSnapshot::of(&world.home);
    let daemon = world.daemon_with(|serve| serve.env("PATH", &path));
    let session = daemon.agentd("run --mode rpc --namespaces on -- cat").detach();
    let exec = |script: &str| exec(&daemon, &session, script);
    exec("tool; ~/.local/bin/alias; cat ~/.nvm/link ~/.rustup/file")
        .prints("users\nusers\nnvm\nrustup\n");
    exec("cp /bin/echo ~/.local/bin/own && own installed").prints("installed\n");
    for attempt in [
        "cat ~/.nvm/.npmrc",
        "cat ~/.ssh/secret",
        "echo >>~/.local/bin/tool",
        "touch ~/.nvm/versions/new",
    ] {
        assert!(!exec(attempt).is_success(), "{attempt}");
    }
    exec("cat ~/.ssh/secret").mentions("the sandbox denies access to").mentions("--read");
    exec("cp /bin/echo ~/.local/bin/tool")
        .mentions("the sandbox denies writing")
        .mentions("--write");
    before.assert_is_at(&world.home);
    world.shell(
        "cat ~/.nvm/.npmrc ~/.ssh/secret; echo >>~/.local/bin/tool; touch ~/.nvm/versions/new",
    );

    // The next machine has other tools.
    session.call("hibernate");
    world.shell("cd ~/.local/bin; mv tool newer; ln -sf newer alias; cp newer own");
    exec("ls ~/.local/bin; ~/.local/bin/alias; own kept")
        .prints("alias\nnewer\nown\nusers\nkept\n");
}

#[test]
fn a_link_in_place_of_a_mount_point_opens_nothing() {
    let world = World::new();
    world.shell("mkdir -p ~/.cache/pip");
    let outside = world.canary.parent().unwrap();
    let daemon = world.daemon();
    let session = start_managed(&world, &daemon, "--namespaces on -- cat");
    // Unlike the canary, this is in sight, so only Landlock keeps it closed.
    let script = format!(
        r"cd; mv .cache old; mkdir .cache; ln -s /var .cache/pip; ln -s {outside:?} out
        : >empty; printf 'out/canary\0\0../tmp\0\0' >.agentd-mounts"
    );
    exec(&daemon, &session, &script).succeeds();
    world.write(&world.canary, "");
    session.call("hibernate");
    exec(&daemon, &session, "ls /var").exits(2).mentions("Permission denied");
    world.shell("ls /var ../outside/canary");
}

#[test]
fn a_workspace_in_the_home_stays_at_its_path_and_its_neighbours_stay_closed() {
    let world = World::new();
    world.write(world.home.join("src/project/file"), "own\n");
    world.write(world.home.join("src/other/file"), "other\n");
    let daemon = world.daemon();
    let run = || daemon.agentd("run -p --namespaces on -C").arg(world.home.join("src/project"));
    run().sh("cat ~/src/project/file; touch new ~/in-home").output().prints("own\n");
    run().sh("cat ../other/file").output().exits(1).mentions("the sandbox denies access to");
    let in_home = daemon.agentd("run -p --namespaces on -C").arg(world.home.join("src"));
    in_home.sh("touch ../beside").output().exits(1).mentions("the sandbox denies writing");
    run().sh("touch ../beside").output().exits(1);
    assert_eq!(
        world.shell("cd; cat src/other/file; ls . src src/project"),
        "other\n.:\nsrc\n\nsrc:\nother\nproject\n\nsrc/project:\nfile\nnew\n"
    );
}

#[test]
fn a_policy_that_covers_the_agents_state_gives_the_home_another_fixed_path() {
    let world = World::new();
    world.shell("mkdir ~/.cache ~/notes");
    let daemon = world.daemon();
    for (flag, directory, home) in [
        ("--write", ".pi", "/workspace/home"),
        ("--read", ".cache", "/workspace/home"),
        ("--read", "notes", world.home.to_str().unwrap()),
    ] {
        let before = TreeSnapshot::of(&world.home);
        let run = daemon
            .agentd("run --mode rpc --namespaces on")
            .arg(flag)
            .arg(world.home.join(directory));
        let session = run.detach();
        session.ask("hello");
        let script = format!(
            r#"mkdir -p ~/.cache/new; ls {:?} >/dev/null; echo "$HOME""#,
            world.home.join(directory)
        );
        exec(&daemon, &session, &script).prints(format!("{home}\n"));
        before.assert_is_at(&world.home);
    }
}

#[test]
fn linked_dotfiles_and_a_settings_file_in_the_policy_leave_the_home_in_place() {
    let world = World::new();
    world.shell(
        r#"cd; mkdir -p ../disk/pip dotfiles/hooks; ln -s ../disk .cache; ln -s dotfiles .config
        printf '#!/bin/sh\necho hook\n' >.config/hooks/pre-commit; chmod +x .config/hooks/pre-commit
        git config --global core.hooksPath '~/.config/hooks'; echo _authToken=asked-for >.npmrc"#,
    );
    let daemon = world.daemon();
    let script = r#"echo "$HOME"; cat ~/.npmrc; git hook run pre-commit 2>&1; mkdir -p ~/.cache/a ~/.config/a"#;
    let output = daemon
        .agentd("run -p --namespaces on --read")
        .arg(world.home.join(".npmrc"))
        .sh(script)
        .output();
    output.prints(format!("{}\n_authToken=asked-for\nhook\n", world.home.display()));
}

#[test]
fn file_calls_and_why_take_the_fixed_path() {
    let world = World::new();
    let daemon = world.daemon();
    let session = start_managed(&world, &daemon, "--namespaces on --protect-git -- cat");
    exec(&daemon, &session, r#"ln -s "$PWD/README.md" link; ! git config a.b c; ! mv .git moved"#)
        .succeeds();
    for _ in 0..2 {
        for path in ["/workspace/repo/README.md", "link"] {
            daemon
                .agentd("fs cat")
                .arg(&session.reference)
                .arg(path)
                .output()
                .prints("# A project\n");
            let why = session.call(&format!("inspect --why {path}"));
            assert_eq!(why["write"]["path"], "/workspace/repo", "{why}");
        }
        let why =
            |path: &str| session.call(&format!("inspect --why {}/{path}", world.home.display()));
        assert_eq!(why(".ssh/secret")["read"]["allowed"], false);
        assert_eq!(why("new")["write"]["allowed"], true);
        assert_eq!(session.call("inspect --why ../beside")["write"]["allowed"], false);
        session.call("hibernate");
    }
}

#[test]
fn a_write_through_a_memory_map_is_saved() {
    let world = World::new();
    let daemon = world.daemon();
    let session = start_managed(&world, &daemon, "--namespaces on -- cat");
    let program = "import mmap, os, sys
files = [open(os.path.expanduser(name), 'r+b') for name in ['a', '~/a']]
maps = [mmap.mmap(file.fileno(), 1) for file in files]
for line in sys.stdin:
    for map in maps: map[:1] = line[:1].encode()
    print(line, end='', flush=True)";
    exec(&daemon, &session, "printf 0 | tee a ~/a").succeeds();
    let mut writer =
        daemon.agentd("exec").arg(&session.reference).words("-- python3 -c").arg(program).spawn();
    for value in ["1\n", "2\n", "3\n"] {
        writer.write(value.as_bytes());
        writer.until_stdout(value);
        session.call("checkpoint");
    }
    exec(&daemon, &fork(&daemon, &session), "cat a ~/a").prints("33");
}

#[test]
fn a_socket_fits_in_the_temporary_directory_and_its_link_goes_with_the_sandbox() {
    let world = World::new();
    let script = "python3 -c 'import multiprocessing as m; print(len(m.Manager().list()))'";
    super::assert_same_everywhere(&world, script, "0\n");
    let long = world.directory(&"long".repeat(20));
    let daemon = world.daemon();
    for launcher in [world.sandbox_exec("").env("TMPDIR", long), daemon.agentd("run -p")] {
        let launcher = launcher.words("--namespaces off");
        let link = launcher
            .sh(format!(r#"{script} >&2 && printf %s "$TMPDIR""#))
            .output()
            .succeeds()
            .text();
        assert!(link.starts_with("/tmp/agentd-") && link.len() < 20, "{link}");
        agentd_tests::eventually("the link is gone", || !std::path::Path::new(&link).is_symlink());
    }
}
