//! `fs status`, `fs diff` and `fs clone`.

use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use agentd_tests::{Daemon, Invocation, Session, Signal, Tmux, World, eventually};
use serde_json::json;

use crate::run_options::git_server::{self, CREDENTIALS, TOKEN};

fn start(daemon: &Daemon, options: &str) -> Session {
    daemon.agentd("run --mode rpc").words(options).words("-- cat").detach()
}

/// `agentd fs VERB REF REST`, from `"VERB REST"`.
fn fs(daemon: &Daemon, session: &Session, words: &str) -> Invocation {
    let (verb, rest) = words.split_once(' ').unwrap_or((words, ""));
    daemon.agentd("fs").arg(verb).arg(&session.reference).words(rest)
}

#[test]
fn status_describes_the_branch_and_every_kind_of_change() {
    let world = World::new();
    world.shell(
        r#"git branch -M main; echo kept >old; echo 0 >both; echo 0 >gone; git add .; git commit -qm Base
        git checkout -qb up; echo 1 >both; git commit -qam Theirs; git commit -q --allow-empty -m More
        git checkout -q main; git branch -qu up; echo 2 >both; git commit -qam Ours
        git merge up >/dev/null || true
        git mv old 'new name'; rm gone; echo more >>README.md; touch "$(printf 'z\n\033\377')"
        git init -q -b fresh zz; touch -d 2001-01-01 'new name'"#,
    );
    let daemon = world.daemon();
    let session = start(&daemon, "");
    let index = || world.shell("stat -c '%i %y' .git/index");
    let before = index();

    fs(&daemon, &session, "status").output().prints(
        "## main...up [ahead 1, behind 2]\n M README.md\n D gone\nR  old -> new name\nUU both\n\
         ?? z\\n\\u{1b}\u{fffd}\n?? zz/\n",
    );
    let status = fs(&daemon, &session, "status --json").output().json();
    assert_eq!(status["commit"], world.shell("git rev-parse HEAD").trim());
    assert_eq!(
        status["entries"][2],
        json!({ "path": "new name", "originalPath": "old", "staged": "renamed", "unstaged": null, "conflicted": false })
    );
    assert_eq!(status["entries"][3]["conflicted"], true);
    assert_eq!(status["entries"][4]["pathBase64"], "egob/w==");
    let inner = fs(&daemon, &session, "status zz --json").output().json();
    assert_eq!((&inner["branch"], &inner["commit"]), (&json!("fresh"), &json!(null)));

    fs(&daemon, &session, "diff").output().succeeds();
    assert_eq!(index(), before, "looking wrote the index");
    world.shell("git status");
    assert_ne!(index(), before, "git by itself does write it");
}

#[test]
fn a_diff_is_gits_own_and_a_users_text_is_never_an_option() {
    let world = World::new();
    world.shell(
        r"touch ./--stat '*' long; git add .; git commit -qm More; seq 100000 >long
        printf '\033]0;title\007\377\n' >./--stat; echo star >'*'; echo staged >README.md; git add README.md",
    );
    symlink(world.directory("elsewhere"), world.workspace.join("out")).unwrap();
    let daemon = world.daemon();
    let session = start(&daemon, "");
    for (ours, gits) in [
        ("", ""),
        ("--staged", "--cached"),
        ("--revision HEAD~1..HEAD", "HEAD~1..HEAD"),
        ("--revision HEAD -- --stat README.md", "HEAD -- --stat README.md"),
        ("-- *", "-- :(literal)*"),
    ] {
        let expected = world.program("git").arg("diff").words(gits).output().stdout;
        assert!(!expected.is_empty(), "{gits}");
        fs(&daemon, &session, "diff").words(ours).output().prints(expected);
    }
    assert_eq!(
        fs(&daemon, &session, "diff --json").output().json()["patch"],
        world.shell("git diff")
    );
    let terminal = Tmux::start(fs(&daemon, &session, "diff -- --stat"), 80, 24);
    terminal.until(r"+\u{1b}]0;title\u{7}");

    for (words, code) in [
        ("diff --json --revision=--output=written", "INVALID_ARGUMENT"),
        ("diff --json --revision missing", "GIT_FAILED"),
        ("diff --json -- ../outside/canary README.md", "INVALID_ARGUMENT"),
        ("status --json ..", "INVALID_ARGUMENT"),
        ("status --json out", "INVALID_ARGUMENT"),
        ("status --json missing", "INVALID_ARGUMENT"),
    ] {
        fs(&daemon, &session, words).output().is_refused_with(1, code);
    }
    assert!(!world.workspace.join("written").exists());

    let plain = daemon.agentd("run --mode rpc -C").arg(world.directory("plain"));
    let plain = plain.words("-- cat").detach();
    for words in ["status", "diff -- a b"] {
        fs(&daemon, &plain, words).output().is_refused(1).mentions("not in a git repository");
    }
}

#[test]
fn a_program_that_a_repository_names_runs_confined() {
    let world = World::new();
    let filter = format!("touch .git/ran; echo changed >{}; cat", world.canary.display());
    world.program("git").words("config filter.own.clean").arg(filter).output().succeeds();
    world.shell("echo '* filter=own' >.git/info/attributes; echo '# B project' >README.md");
    let daemon = world.daemon();
    let session = start(&daemon, "");
    for verb in ["status", "diff"] {
        assert!(fs(&daemon, &session, verb).output().succeeds().text().contains("README.md"));
        world.shell("rm .git/ran");
        assert_eq!(world.read(&world.canary), World::CANARY);
    }

    session.call("destroy");
    fs(&daemon, &start(&daemon, "--no-sandbox"), "status").output().succeeds();
    assert_eq!(world.read(&world.canary), "changed\n");
}

#[test]
fn status_keeps_no_session_awake_and_wakes_one_only_if_it_may() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_READ_TOKEN", "only-for-looking"));
    let session = daemon.agentd("run --mode rpc --idle-timeout 1s").detach();
    eventually("the session sleeps though its status is asked for", || {
        !fs(&daemon, &session, "status --no-wake").output().is_success()
            && session.state() == "hibernated"
    });
    for words in ["status --json", "diff --json"] {
        let call = fs(&daemon, &session, words);
        for call in [call.clone().arg("--no-wake"), call.env("AGENTD_TOKEN", "only-for-looking")] {
            call.output().is_refused_with(1, "SESSION_NOT_RUNNING");
        }
    }
    assert_eq!(session.state(), "hibernated");

    world.write("README.md", "edited\n");
    assert!(fs(&daemon, &session, "status").output().text().ends_with(" M README.md\n"));
    eventually("the session sleeps again", || session.state() == "hibernated");
    assert!(fs(&daemon, &session, "diff").output().text().ends_with("+edited\n"));
}

#[test]
fn a_clone_is_whole_or_absent_and_its_token_is_kept_nowhere() {
    let world = World::new();
    let root = world.directory("git");
    world.shell(
        "git checkout -qb feature && echo '# A feature' >README.md && git commit -qam Feature
         git checkout -q -
         for owner in public private; do git clone -q --bare . ../git/$owner/project; done",
    );
    let url = git_server::start(root);
    symlink(world.directory("elsewhere"), world.workspace.join("out")).unwrap();
    // The daemon's own git token must not be used where an agent runs.
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_GIT_TOKEN", TOKEN));
    let session = start(&daemon, "");
    let clone = |words: &str| fs(&daemon, &session, &format!("clone {url}/{words}"));

    session.hibernate();
    clone("public/project.git").output().prints("project\n");
    assert_eq!(world.read("project/README.md"), "# A project\n");
    let private = clone("private/project a/b/c --branch feature").env("AGENTD_GIT_TOKEN", TOKEN);
    private.output().prints("a/b/c\n");
    fs(&daemon, &session, "status a/b/c").output().prints("## feature...origin/feature\n");
    fs(&daemon, &session, "clone ./a/b/c shallow --depth 1").output().succeeds();
    assert_eq!(world.shell("git -C shallow log --format=%s"), "Feature\n");

    let files = || world.shell("find . ../elsewhere -maxdepth 2 | sort");
    let before = files();
    for (words, code) in [
        ("private/project x/y", "REPOSITORY_INACCESSIBLE"),
        ("public/project x/y --branch=--bare", "BRANCH_NOT_FOUND"),
        ("public/project a", "INVALID_ARGUMENT"),
        ("public/project out/x", "INVALID_ARGUMENT"),
        ("public/project ../x", "INVALID_ARGUMENT"),
        ("public/project .git/x", "INVALID_ARGUMENT"),
    ] {
        clone(words).arg("--json").output().is_refused_with(1, code);
    }
    let option = fs(&daemon, &session, "clone --json -- --version x");
    option.output().is_refused_with(1, "REPOSITORY_INACCESSIBLE");
    assert_eq!(files(), before);

    session.call("checkpoint");
    let places: [&Path; 3] = [&world.workspace, &world.store, &daemon.state_dir];
    let grep = world.program("grep").words(&format!("-rlF -D skip -e {TOKEN} -e {CREDENTIALS}"));
    places.iter().fold(grep, Invocation::arg).output().exits(1);
    let log = daemon.end(Signal::SIGTERM).to_string();
    assert!(!log.contains(TOKEN) && !log.contains(CREDENTIALS), "{log}");
}

#[test]
fn a_clone_that_hangs_is_killed_when_its_time_is_up_or_its_caller_leaves() {
    let world = World::new();
    let daemon = world.daemon();
    let session = start(&daemon, "");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let clone = fs(&daemon, &session, &format!("clone http://{}/x", silent.local_addr().unwrap()));
    let is_clear = || world.shell("ls -A") == ".git\nREADME.md\n";

    let caller = clone.clone().env("AGENTD_GIT_TOKEN", TOKEN).spawn();
    let (mut connection, _) = silent.accept().unwrap();
    assert!(!is_clear());
    let command_lines = world.shell("cd ..; for it in /proc/[0-9]*; do [ $it/cwd -ef workspace ] && cat $it/cmdline || true; done");
    assert!(command_lines.contains(".agentd-clone-") && !command_lines.contains("extraHeader"));
    caller.signal(Signal::SIGKILL);
    // The connection closes when git's helper has died.
    drop(connection.read_to_end(&mut Vec::new()));
    eventually("the clone is cleared away", is_clear);

    clone.words("--timeout 200ms").output().is_refused(1).mentions("took over 200ms");
    assert!(is_clear());
}

#[test]
fn polling_a_costly_status_does_not_keep_a_plain_command_awake() {
    let world = World::new();
    let burn = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; touch .git/ran; cat";
    world.shell(&format!(
        "git config filter.burn.clean '{burn}'; echo '* filter=burn' >.git/info/attributes
        touch -d tomorrow README.md"
    ));
    let daemon = world.daemon();
    let session = start(&daemon, "--idle-timeout 2s");
    // On a slow machine the session may be asleep before the first poll.
    fs(&daemon, &session, "status").output().succeeds();
    assert!(world.workspace.join(".git/ran").exists());
    eventually("the session sleeps", || {
        fs(&daemon, &session, "status --no-wake").output();
        session.state() == "hibernated"
    });
}
