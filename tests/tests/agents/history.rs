//! A conversation across a lost sandbox, a rollback, an undo and a fork.

use agentd_tests::World;
use serde_json::json;

use crate::fixture::{assert_tokens, last_event, start, text, turn};
use crate::support_table::{checks, supports};

for_each_agent!(
    a_session_wakes_in_a_fresh_sandbox,
    turns_can_be_undone_and_redone,
    a_session_can_be_forked,
    a_managed_workspace_can_be_forked_and_woken_anywhere
);

const FIRST: &str = "run: echo one > file";
const SECOND: &str = "run: echo two > file; touch later";

fn a_session_wakes_in_a_fresh_sandbox(world: &World) {
    checks(world, &["Hibernate and wake"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    // There is no conversation to resume yet.
    session.hibernate();
    let cost_of_two_calls = turn(&session, FIRST)["usage"]["costUsd"].as_f64();
    session.call("hibernate");
    // OpenCode touches files in `.git` as it starts, so this looks at the agent's file alone.
    let describe_file = || world.shell("cat file; stat -c '%a %y' file");
    let file = describe_file();
    daemon.kill_and_delete_state();
    world.delete_workspace();

    let daemon = world.daemon();
    let session = session.on(&daemon);
    let recalled = turn(&session, "recall");
    assert_eq!(recalled["answer"], FIRST);
    assert_tokens(&recalled["usage"], 1);
    assert_eq!(describe_file(), file);

    // The checkpoint at the end of a turn is enough.
    let daemon = daemon.crash_and_restart();
    let session = session.on(&daemon);
    assert_eq!(session.ask("recall"), format!("{FIRST}\nrecall"));
    let usage = &session.call("inspect")["usage"];
    assert_tokens(usage, 4);
    let millionths = |dollars: f64| (dollars * 1e6).round();
    assert_eq!(
        usage["costUsd"].as_f64().map(millionths),
        cost_of_two_calls.map(|cost| millionths(cost * 2.0))
    );
    let metrics = daemon.agentd("metrics").output().succeeds().text();
    let counter = format!("agentd_tokens_total{{profile=\"{}\",kind=\"output\"}} 10", world.agent);
    assert!(metrics.lines().any(|line| line == counter), "{metrics}");
}

fn turns_can_be_undone_and_redone(world: &World) {
    checks(world, &["Rollback and undo"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    session.ask(FIRST);
    let second = turn(&session, SECOND)["messageId"].clone();
    let undone = session.call("undo");
    assert_eq!(undone["message"], SECOND);
    assert_eq!(last_event(&session, "rolledBack")["undone"], json!([second]));
    assert_eq!(world.read("file"), "one\n");
    assert!(!world.workspace.join("later").exists());
    let recalled = turn(&session, "recall");
    assert_eq!(recalled["answer"], FIRST);

    session.call(&format!("restore --overwrite --checkpoint {}", text(&undone["savedAs"])));
    let rollback = last_event(&session, "rolledBack");
    assert_eq!(
        [&rollback["undone"], &rollback["redone"]],
        [&json!([recalled["messageId"]]), &json!([second])]
    );
    assert_eq!(world.read("file"), "two\n");
    assert_eq!(session.ask("recall"), format!("{FIRST}\n{SECOND}"));
    assert_tokens(&session.call("inspect")["usage"], 6);
}

fn a_session_can_be_forked(world: &World) {
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    session.ask(FIRST);
    let directory = world.directory("fork");
    let forked = session.command("fork --json -C").arg(&directory).output();
    if !supports(world, "Fork, or wake at another path") {
        forked.is_refused(1).mentions("another path");
        return;
    }
    let fork = daemon.session(&text(&forked.json()["ref"]));
    fork.ask(SECOND);
    assert_eq!([world.read("file"), world.read(directory.join("file"))], ["one\n", "two\n"]);
    assert_eq!(fork.ask("recall"), format!("{FIRST}\n{SECOND}"));
    assert_eq!(session.ask("recall"), FIRST);
}

fn a_managed_workspace_can_be_forked_and_woken_anywhere(world: &World) {
    checks(world, &["Fork a managed workspace, with namespaces"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, &format!("--repository {}", world.workspace.display()));
    session.ask(FIRST);
    session.call("hibernate");
    daemon.kill_and_delete_state();

    let daemon = world.daemon();
    let session = session.on(&daemon);
    let fork = daemon.session(&text(&session.call("fork")["ref"]));
    fork.ask(SECOND);
    assert_eq!(fork.ask("recall"), format!("{FIRST}\n{SECOND}"));
    assert_eq!(session.ask("recall"), FIRST);
    for (session, contents) in [(session, "one\n"), (fork, "two\n")] {
        daemon.agentd("fs cat").arg(&session.reference).arg("file").output().prints(contents);
    }
}
