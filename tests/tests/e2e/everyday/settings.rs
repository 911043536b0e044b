//! The user's settings for git and the package managers apply, less their credentials.

use agentd_tests::World;

use super::{assert_hidden, assert_same_everywhere, launchers};

#[test]
fn the_global_ignore_file_aliases_and_includes_of_git_apply() {
    let world = World::new();
    world.write(world.home.join("ignored"), "\u{feff}*.log\r\n.env.local\r\n");
    world.write(world.home.join("work.gitconfig"), "[user]\nemail = work@example.com\n");
    world.write(world.home.join("other.gitconfig"), "[user]\nemail = other@example.com\n");
    world.shell(
        r#"git config --global core.excludesFile '~/ignored'
        git config --global alias.changed 'status --short # "all"'
        git config --global alias.brief 'status --short'
        git config --global includeIf.gitdir/i:WorkSpace/.path work.gitconfig
        git config --global includeIf.gitdir:elsewhere/.path other.gitconfig
        touch .env.local a.log new"#,
    );
    let script = "git brief; git config user.email; git config alias.changed";
    assert_same_everywhere(&world, script, "?? new\nwork@example.com\nstatus --short # \"all\"\n");
}

#[test]
fn a_large_file_is_committed_as_its_lfs_pointer() {
    let world = World::new();
    world.shell("git lfs install --skip-repo; git lfs track '*.bin'");
    let script = "seq 1000 >data.bin; git add data.bin; git show :data.bin | head -1; git reset -q";
    assert_same_everywhere(&world, script, "version https://git-lfs.github.com/spec/v1\n");
}

#[test]
fn the_users_own_hooks_run_and_cannot_be_changed() {
    let world = World::new();
    let hook = world.home.join("hooks/pre-commit");
    world.write(&hook, "#!/bin/sh\necho checked\n");
    world.shell("chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'");
    let commit = "git -c user.name=A -c user.email=a@b commit -q --allow-empty -m More 2>&1";
    assert_same_everywhere(&world, commit, "checked\n");
    let change = format!("echo >>{} && echo changed", hook.display());
    assert_hidden(&world, &change, "changed");
}

#[test]
fn a_commit_that_cannot_be_signed_is_made_and_the_user_is_told() {
    let world = World::new();
    world.write(world.home.join(".gitconfig"), "[user]\nname=A\nemail=a@b\n[commit]\ngpgSign\n");
    let daemon = world.daemon();
    for launcher in launchers(&world, &daemon) {
        let output = launcher.words("-- git commit -q --allow-empty -m More").output();
        output.succeeds().mentions("are not signed");
    }
}

#[test]
fn the_mirrors_of_npm_and_pip_apply() {
    let world = World::new();
    let npmrc =
        "registry = http://127.0.0.1:9/npm/\r\n\r\n@own:registry=http://127.0.0.1:9/own/\r\n";
    world.write(world.home.join(".npmrc"), npmrc);
    let pip = "[global]\nindex-url: http://127.0.0.1:9/pip\nextra-index-url =\n    http://a/\n    http://b/\n";
    world.write(world.home.join(".config/pip/pip.conf"), pip);
    let script = "npm config get registry; npm config get @own:registry
        for name in index-url extra-index-url; do
            python3 -m pip config list | sed -n \"s/^global.$name=//p\" | sed 's/\\\\n/ /g' | xargs | xargs
        done";
    let expected = "http://127.0.0.1:9/npm/\nhttp://127.0.0.1:9/own/\nhttp://127.0.0.1:9/pip\nhttp://a/ http://b/\n";
    assert_same_everywhere(&world, script, expected);
}

#[test]
fn no_credential_is_copied_and_doctor_names_each() {
    let world = World::new();
    for (path, text) in [
        (".npmrc", "//h/:_authToken=SECRET\n; old=SECRET\nregistry=https://u:SECRET@h/\n"),
        (
            ".config/pip/pip.conf",
            "[global]\nextra-index-url =\n  https://a/\n\n  https://u:SECRET@h/\nproxy = u:SECRET@h:8\n",
        ),
        (".config/uv/uv.toml", "[[index]]\nurl = 'https://u:SECRET@h/'\npassword = 'SECRET'\n"),
        (".config/mise/config.toml", "[env]\nANYTHING = 'SECRET'\n"),
        (".config/go/env", "GOPROXY=https://u:SECRET@h\n"),
        (".git-credentials", "https://u:SECRET@h\n"),
        (
            ".gitconfig",
            "[http \"https://h\"]\nextraHeader = X: SECRET\n[http]\nproxy = u:SECRET@h:8\n[github]\ntoken = SECRET\n\
             [url \"https://SECRET@h/\"]\ninsteadOf = https://h/\n\
             [credential]\nhelper = !echo SECRET\n[alias]\npr = !curl -H 'Authorization: SECRET'\n",
        ),
    ] {
        world.write(world.home.join(path), text);
    }
    let script = format!("grep -rs SECRET ~ {}; env", world.home.display());
    assert_hidden(&world, &script, "SECRET");

    let report = world.daemon().agentd("doctor").output().succeeds().text();
    assert!(
        report.contains("without: //h/:_authToken, registry") && report.contains("github.token"),
        "{report}"
    );
    assert!(!report.contains("SECRET"), "{report}");
}

#[test]
fn a_setting_that_the_session_has_changed_outlasts_a_wake() {
    let world = World::new();
    world.shell("git config --global user.name Outside");
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    let exec = || daemon.agentd("exec").arg(&session.reference);
    exec().words("-- git config --global user.name Inside").output().succeeds();
    session.call("hibernate");
    exec().words("-- git config user.name").output().prints("Inside\n");
    assert_eq!(world.shell("git config user.name"), "Outside\n");
}

#[test]
fn switches_files_and_references_to_passed_variables_apply() {
    let world = World::new();
    world.write(world.home.join("ca.pem"), "certificates\n");
    let npmrc = "ignore-scripts\ncafile=\"~/ca.pem\"\n//h/:_authToken=${NPM_TOKEN}\n";
    world.write(world.home.join(".npmrc"), npmrc);
    world.write(world.home.join(".config/mise/config.toml"), "[tools]\nvalkey = '8'\n");
    let script = "npm config get ignore-scripts; cat $(npm config get cafile); grep -c valkey ~/.config/mise/*";
    assert_same_everywhere(&world, script, "true\ncertificates\n1\n");
    for (flags, expected) in [("", "0\n"), ("--pass-env NPM_TOKEN", "1\n")] {
        let run = world.sandbox_exec(flags).env("NPM_TOKEN", "made-up");
        run.sh("grep -c _authToken ~/.npmrc").output().has_stdout(expected);
    }
}
