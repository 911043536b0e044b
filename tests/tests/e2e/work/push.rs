//! `session push`.

use std::net::TcpListener;

use agentd_tests::{Daemon, Invocation, Session, World};

use super::{Hosted, PLANT_PROGRAMS, exec};
use crate::run_options::git_server::{CREDENTIALS, TOKEN};

fn push(session: &Session, branch: &str) -> Invocation {
    let push = session.command("push --json --branch").arg(branch).arg("--message=--Fix $(it)");
    push.env("AGENTD_GIT_TOKEN", TOKEN)
}

fn on_server(world: &World, hosted: &Hosted, script: &str) -> String {
    world.shell(&format!("cd {}; {script}", hosted.bare.display()))
}

#[test]
fn a_push_has_the_agents_commits_and_the_rest_and_can_be_repeated() {
    let world = World::new();
    world.shell(
        "echo '*.log' >.gitignore; mkdir vendor; touch vendor/kept; git add .; git commit -qm More",
    );
    let hosted = Hosted::new(&world);
    let session = hosted.start("--exclude {vendor,out}");
    let exec = |script| exec(&hosted.daemon, &session, script);
    exec("touch first; git add first; git commit -qm Own; touch second a.log; git init -q nested");
    session.call("hibernate");

    let pushed =
        push(&session, "fix").arg("--author").arg("A Bot <bot@example.com>").output().json();
    assert_eq!(session.state(), "hibernated");
    assert!(pushed["warnings"][0].to_string().contains("nested is a repository of its own"));
    assert_eq!(pushed["commit"], on_server(&world, &hosted, "git rev-parse fix").trim());
    assert_eq!(
        on_server(
            &world,
            &hosted,
            "git fsck --strict; git log --format='%s %ae' main..fix; git diff --name-status main fix"
        ),
        "--Fix $(it) bot@example.com\nOwn a@b\nA\tfirst\nA\tsecond\n"
    );
    assert_eq!(push(&session, "fix").output().json()["commit"], pushed["commit"]);

    for work in ["rm second", "touch third; git add third; git commit -qm Later"] {
        exec(work);
        push(&session, "fix").output().succeeds();
    }
    assert_eq!(on_server(&world, &hosted, "git diff --name-only main fix"), "first\nthird\n");
    let stored = world.stored_text() + &exec("env; cat .git/config");
    assert!(!stored.contains(TOKEN) && !stored.contains(CREDENTIALS));
}

#[test]
fn a_rejected_push_says_why_and_loses_nothing() {
    let world = World::new();
    let hosted = Hosted::new(&world);
    let session = hosted.start("");
    exec(&hosted.daemon, &session, "touch work");
    on_server(&world, &hosted, "git branch theirs $(git commit-tree -p main -m Theirs main:)");
    push(&session, "theirs")
        .output()
        .is_refused_with(1, "PUSH_REJECTED")
        .mentions("non-fast-forward");

    let hook = hosted.bare.join("hooks/update");
    world.write(
        &hook,
        "#!/bin/sh\n[ $1 != refs/heads/main ] || { echo main is protected; exit 1; }\n",
    );
    world.program("chmod").arg("+x").arg(hook).output().succeeds();
    push(&session, "main")
        .output()
        .is_refused_with(1, "PUSH_REJECTED")
        .mentions("main is protected");
    let without_token = push(&session, "new").without_env("AGENTD_GIT_TOKEN").output();
    without_token.is_refused_with(1, "REPOSITORY_INACCESSIBLE").mentions("AGENTD_GIT_TOKEN");
    for bad in [
        push(&session, "a..b"),
        push(&session, "HEAD"),
        push(&session, "new").words("--author nobody"),
    ] {
        bad.output().is_refused_with(1, "INVALID_ARGUMENT");
    }
    push(&session, "new").output().succeeds();
    assert_eq!(on_server(&world, &hosted, "git diff --name-only main new"), "work\n");
}

#[test]
fn the_agent_can_neither_run_a_program_in_a_push_nor_redirect_it() {
    let world = World::new();
    let hosted = Hosted::new(&world);
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let other_url = format!("http://{}", other.local_addr().unwrap());
    let session = hosted.start("");
    let url = &hosted.url;
    let redirect = format!(
        "git remote set-url origin {other_url}/a/b; git config url.{other_url}.insteadOf {url}
        git config http.proxy {other_url}; git config remote.agentd.pushUrl {other_url}"
    );
    exec(&hosted.daemon, &session, &format!("{redirect}; {PLANT_PROGRAMS}; ! git add -f a.own"));
    push(&session, "fix").output().succeeds();
    assert_eq!(on_server(&world, &hosted, "git diff --name-only main fix"), ".gitattributes\n");
    assert!(other.accept().is_err());
}

#[test]
fn a_user_workspace_pushes_to_the_origin_that_it_began_with_and_lfs_files_go_too() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    push(&session, "fix").output().is_refused_with(1, "INVALID_ARGUMENT").mentions("--repository");
    session.call("destroy");

    world.shell(
        "git init -q --bare ../first; git init -q --bare ../second; git remote add origin ../first",
    );
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    exec(
        &daemon,
        &session,
        "git remote set-url origin ../second; git lfs track '*.bin'; seq 1000 >a.bin",
    );
    push(&session, "fix").output().succeeds();
    push(&session, "other")
        .dir(&world.workspace)
        .words("--repository ../second")
        .output()
        .succeeds();
    let check =
        "git -C ../first branch; git -C ../second branch; git -C ../first show fix:a.bin | tail -1
        cat ../second/lfs/objects/*/*/* | wc -c";
    assert_eq!(world.shell(check), "  fix\n  other\nsize 3893\n3893\n");
}

/// A session in the user's own directory, whose `origin` is the new repository `../server`.
fn with_origin(world: &World, daemon: &Daemon) -> Session {
    world.shell("git init -q --bare ../server; git remote add origin ../server");
    daemon.agentd("run --mode rpc -- cat").detach()
}

#[test]
fn no_file_leaves_without_the_filter_that_encrypts_it() {
    let world = World::new();
    world.shell(
        "for step in clean smudge; do git config filter.crypt.$step 'tr a-z n-za-m'; done
        echo 'secret filter=crypt' >.gitattributes; echo plain >secret; touch -d yesterday secret
        git add .; git commit -qm More",
    );
    let daemon = world.daemon();
    let session = with_origin(&world, &daemon);
    let pushed = || world.shell("git -C ../server show fix:secret");
    exec(&daemon, &session, "touch other");
    push(&session, "fix").output().succeeds();
    assert_eq!(pushed(), "cynva\n");

    exec(&daemon, &session, "echo newer >secret; touch -d '1 hour ago' secret");
    push(&session, "fix")
        .output()
        .is_refused_with(1, "INVALID_ARGUMENT")
        .mentions("the filter crypt");
    exec(&daemon, &session, "git add secret");
    push(&session, "fix").output().succeeds();
    assert_eq!(pushed(), "arjre\n");
}

#[test]
fn a_push_leaves_out_the_users_untracked_files_and_refuses_an_open_merge() {
    let world = World::new();
    world.shell("mkdir old; echo 1 >old/file; git add .; git commit -qm More; echo private >notes");
    let daemon = world.daemon();
    let session = with_origin(&world, &daemon);
    exec(&daemon, &session, "mv old new; ln -s new old; echo '# B project' >README.md");
    let pushed = push(&session, "refs/heads/fix").output().json();
    assert!(pushed["warnings"][0].to_string().contains("notes is left out"), "{pushed}");
    let listed = "git -C ../server ls-tree -r --name-only fix; git -C ../server show fix:README.md";
    assert_eq!(world.shell(listed), "README.md\nnew/file\nold\n# B project\n");

    exec(&daemon, &session, "git rev-parse HEAD~ >.git/MERGE_HEAD");
    push(&session, "fix").output().is_refused_with(1, "INVALID_ARGUMENT").mentions("a merge");
}
