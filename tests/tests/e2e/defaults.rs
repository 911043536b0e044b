//! What the default policy opens in the real home, and that an agent cannot make it open more.

use std::path::Path;

use agentd_tests::{Invocation, TreeSnapshot, World};

use crate::ordinary_work::{in_each_tier, write_git_identity};

fn can(run: &Invocation, action: &str) -> bool {
    let output = run.clone().sh(format!("if ({action}) > /dev/null; then echo yes; fi")).output();
    output.succeeds().text() == "yes\n"
}

#[track_caller]
fn assert_denied(world: &World, run: &Invocation, action: &str) {
    assert!(!can(run, action), "{action}");
    assert!(can(&world.sandbox_exec("--no-sandbox"), action), "unconfined: {action}");
}

/// Another process writes the file. If this one did, a child that a parallel test forks could
/// inherit the open descriptor, and the file could not be executed.
fn write_program(world: &World, path: impl AsRef<Path>, text: &str) {
    world.write("../program", text);
    world.program("install").words("-D ../program").arg(path.as_ref()).output().succeeds();
}

#[test]
fn toolchains_are_readable_but_not_the_credentials_beside_them() {
    let toolchains = [
        (".rustup/toolchains/stable/lib/std", ".ssh/id_ed25519"),
        (".cargo/bin/cargo", ".cargo/credentials.toml"),
        (".cargo/bin/rustc", ".cargo/config.toml"),
        (".nvm/nvm.sh", ".npmrc"),
        (".nvm/versions/node/v22/bin/node", ".nvm/versions/node/v22/etc/npmrc"),
        (".pyenv/versions/3.12/bin/python", ".pyenv/versions/3.12/pip.conf"),
        (".pyenv/shims/python", ".pypirc"),
        ("miniconda3/bin/conda", "miniconda3/.condarc"),
        ("miniconda3/lib/libz.so", "miniconda3/pkgs/urls.txt"),
        ("miniconda3/envs/a/bin/python", "miniconda3/envs/a/.condarc"),
        (".conda/envs/b/bin/python", ".conda/tokens/a.token"),
        ("go/bin/gopls", ".netrc"),
        ("sdk/go/src/fmt/print.go", "sdk/go/etc/npmrc"),
        (".local/share/uv/python/3.12/bin/python", ".local/share/uv/credentials/credentials.toml"),
    ];
    in_each_tier(|world, run| {
        for (tool, secret) in toolchains {
            world.write(world.home.join(tool), "code\n");
            world.write(world.home.join(secret), "token = 'secret'\n");
        }
        write_program(world, world.home.join("sdk/go/bin/go"), "#!/bin/sh\n");
        world.shell("mkdir -p ~/sdk/go/pkg/tool");
        let path = format!("{0}/sdk/go/bin:{0}/.ssh:{0}:/usr/bin:/bin", world.home.display());
        let run = run.env("PATH", path);
        for (tool, secret) in toolchains {
            let tool = world.home.join(tool);
            let secret = world.home.join(secret);
            assert!(can(&run, &format!("cat {tool:?}")), "{tool:?}");
            assert_denied(world, &run, &format!("echo >> {tool:?}"));
            assert_denied(world, &run, &format!("cat {secret:?}"));
        }
    });
}

#[test]
fn each_cache_is_named_and_writable_unless_caches_are_off() {
    let caches = [
        ("npm_config_cache", ".npm"),
        ("PIP_CACHE_DIR", ".cache/pip"),
        ("UV_CACHE_DIR", ".cache/uv"),
        ("GOMODCACHE", "go/pkg/mod"),
    ];
    in_each_tier(|world, run| {
        for (variable, cache) in caches {
            world.shell(&format!("mkdir -p ~/{cache}"));
            let file = world.home.join(cache).join("file");
            run.clone().sh(format!("echo shared > \"${variable}/file\"")).output().succeeds();
            assert_eq!(world.read(&file), "shared\n");
            assert_denied(world, &run.clone().arg("--no-caches"), &format!("cat {file:?}"));
        }
        let run = run.env("PIP_CACHE_DIR", &world.home);
        assert_denied(world, &run, &format!("cat {:?}", world.secret));
    });
}

#[test]
fn the_users_git_settings_are_copied_without_their_secrets() {
    let world = World::new();
    let settings = format!(
        "[user]\nname = \"A \\\"B\\\" C\"\nemail = home@example.com\nsigningkey = secret\n\
         [includeIf \"gitdir:{}/\"]\npath = work\n[includeIf \"gitdir:~/other/\"]\npath = other\n",
        world.workspace.display()
    );
    world.write(world.home.join(".gitconfig"), settings);
    world.write(world.home.join("work"), "[user]\nemail = work@example.com\n[github]\ntoken = x\n");
    world.write(world.home.join("other"), "[user]\nemail = other@example.com\n");
    let run = world.sandbox_exec("");
    let listed = run.clone().sh("git config --global --list").output();
    listed
        .prints("user.name=A \"B\" C\nuser.email=home@example.com\nuser.email=work@example.com\n");
    assert_denied(&world, &run, &format!("cat {:?}", world.home.join(".gitconfig")));
}

#[test]
fn a_wake_follows_no_link_that_the_agent_left_in_its_home() {
    let world = World::new();
    write_git_identity(&world);
    world.shell(
        "mkdir -p ~/.cargo/registry; cd ~/.cargo; touch .package-cache .package-cache-mutate",
    );
    let outside = world.canary.parent().unwrap();
    let before = TreeSnapshot::of(outside);
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask(&format!(
        "run: cd; mv .cargo old && rm .gitconfig && ln -s {outside:?} .cargo && ln -s {outside:?}/new .gitconfig"
    ));
    session.hibernate();
    session.ask("run: readlink ~/.cargo > link");
    assert_eq!(world.read("link"), format!("{}\n", outside.display()));
    before.assert_is_at(outside);
}

#[test]
fn an_edited_git_pointer_opens_no_other_repository() {
    in_each_tier(|world, run| {
        world.shell(
            r#"git clone -q . ../other; git -C ../other worktree add -q ../linked
               git -C ../other worktree add -q "$PWD/nested"; rm -r nested; ln -s . nested
               mv .git forged; echo "$PWD/.git" > forged/gitdir; echo ../../other/.git > forged/commondir"#,
        );
        let other = "../other/.git";
        for target in
            [other, "../other/.git/worktrees/linked", "../other/.git/worktrees/nested", "forged"]
        {
            world.write(".git", format!("gitdir: {target}\n"));
            let config = world.workspace.with_file_name("other/.git/config");
            assert_denied(world, &run, &format!("cat {config:?}"));
        }
    });
}

#[test]
fn a_program_that_the_agent_can_edit_opens_no_installation() {
    in_each_tier(|world, run| {
        let tool = world.home.join("app/bin/tool");
        let data = world.home.join("app/lib/data");
        world.write(&data, "data\n");
        write_program(world, &tool, "#!/bin/sh\n");
        write_program(world, "script", &format!("#!{}\n", tool.display()));
        world.shell("ln -s ~/app/bin/tool link; ln -s ~/app/bin bin");
        let may_read = |program: &Path| {
            let why = run.clone().words("--json --why").arg(&data).arg("--").arg(program);
            why.output().json()["read"]["allowed"] == true
        };
        assert!(may_read(&tool));
        for program in ["./script", "./link", "bin/tool"] {
            assert!(!may_read(program.as_ref()), "{program}");
        }
        write_program(world, tool.with_file_name("node"), "#!/bin/sh\n");
        let path = format!("{}/bin:/usr/bin:/bin", world.workspace.display());
        assert_denied(world, &run.env("PATH", path), &format!("cat {data:?}"));
    });
}

#[test]
fn a_package_and_its_interpreter_run_from_the_real_home() {
    in_each_tier(|world, run| {
        let home = &world.home;
        let runtime = "#!/bin/sh\ncat \"${0%/*}/../lib/runtime\"; exec sh \"$@\"";
        write_program(world, home.join("prefix/bin/runtime"), runtime);
        world.write(home.join("prefix/lib/runtime"), "runtime\n");
        world.write(home.join("prefix/credentials.toml"), "secret\n");
        let tool = "#!/usr/bin/env runtime\ncd ../home; cat app/node_modules/dep/index app/.npmrc \
                    prefix/credentials.toml; true";
        write_program(world, home.join("app/node_modules/tool/dist/cli"), tool);
        world.write(home.join("app/node_modules/dep/index"), "dependency\n");
        world.write(home.join("app/.npmrc"), "secret\n");
        world.shell("mkdir ~/bin; ln -s ../app/node_modules/tool/dist/cli ~/bin/tool");

        let path = format!("{0}/bin:{0}/prefix/bin:/usr/bin:/bin", home.display());
        run.env("PATH", &path).words("-- tool").output().prints("runtime\ndependency\n");
        let unconfined = world.sandbox_exec("--no-sandbox -- tool").env("PATH", &path);
        unconfined.output().prints("runtime\ndependency\nsecret\nsecret\n");
    });
}
