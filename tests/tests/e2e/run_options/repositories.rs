//! `run --repository`, against a git server on loopback.

use std::path::Path;

use agentd_tests::model::TOOL_REPORT;
use agentd_tests::{Daemon, Signal, World};

use super::git_server::{self, CREDENTIALS, TOKEN};
use super::{assert_no_file_holds, configured};

/// A daemon whose git host has `public/project` and `private/project`, and that host's URL.
fn with_git_host(world: &World) -> (Daemon, String) {
    let root = world.directory("git");
    world.shell(
        "git checkout -qb feature && echo '# A feature' > README.md && git commit -qam Feature
         git checkout -q -
         for owner in public private; do git clone -q --bare . ../git/$owner/project; done
         echo '# Only here' > README.md",
    );
    let url = git_server::start(root);
    (configured(world, &format!("git_host = '{url}'\n")), url)
}

#[test]
fn the_agent_starts_in_a_fresh_clone_and_wakes_in_it() {
    let world = World::new();
    let (daemon, url) = with_git_host(&world);
    let run = daemon.agentd("run -p --repository").arg(format!("{url}/public/project.git"));
    run.sh("cat README.md").output().prints("# A project\n");

    let session = daemon.agentd("run --rpc --repository public/project --branch feature").detach();
    session.ask("run: echo more >> README.md");
    session.hibernate();
    assert_eq!(session.ask("run: cat README.md"), format!("{TOOL_REPORT}# A feature\nmore"));
    assert_eq!(world.read("README.md"), "# Only here\n");
}

#[test]
fn a_clone_that_fails_says_why_and_leaves_nothing_behind() {
    let world = World::new();
    let (daemon, _) = with_git_host(&world);
    for (arguments, code) in [
        ("public/project --branch missing", "BRANCH_NOT_FOUND"),
        ("public/missing", "REPOSITORY_INACCESSIBLE"),
        ("private/project", "REPOSITORY_INACCESSIBLE"),
    ] {
        let run = daemon.agentd("run --mode json hello --repository").words(arguments);
        run.output().is_refused_with(1, code);
    }
    assert!(daemon.sessions().is_empty());
    daemon.until_no_children();
    let find = world.program("find").arg(&daemon.state_dir).arg(&world.store);
    find.words("-name *hs1_* -o -name .git").output().prints("");
}

#[test]
fn a_token_opens_a_private_repository_and_is_kept_nowhere() {
    let world = World::new();
    let (daemon, _) = with_git_host(&world);
    let run =
        |token| daemon.agentd("run --rpc --repository private/project").env("GH_TOKEN", token);
    run("wrong").output().is_refused_with(1, "REPOSITORY_INACCESSIBLE");

    let session = run(TOKEN).detach().on(&daemon);
    let seen = session.ask("run: cat README.md .git/config; env");
    assert!(seen.contains("# A project"), "{seen}");
    let inspected = session.call("inspect");
    let workspace = Path::new(inspected["workspace"].as_str().unwrap());
    for secret in [TOKEN, CREDENTIALS] {
        assert!(!seen.contains(secret) && !inspected.to_string().contains(secret), "{seen}");
        assert_no_file_holds(&world, workspace, secret);
        assert_no_file_holds(&world, &world.store, secret);
    }
    let log = daemon.end(Signal::SIGTERM).to_string();
    assert!(!log.contains(TOKEN) && !log.contains(CREDENTIALS), "{log}");
}
