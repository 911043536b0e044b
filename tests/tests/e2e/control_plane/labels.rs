//! Labels, and the filters of `session list`.

use agentd_tests::{Process, World};
use serde_json::json;

#[test]
fn labels_outlast_a_crash_a_sleep_and_a_fork_and_select_sessions() {
    let world = World::new();
    let daemon = world.daemon();
    let first = daemon.agentd("run --rpc --label team=a --label tmp= --user ann -- cat").detach();
    let second = daemon.agentd("run --rpc --label team=b -- cat").detach();
    first.events().until_state("idle");
    second.hibernate();
    first.command("label q=x=y --remove tmp").output().prints("q=x=y\nteam=a\n");
    let daemon = daemon.crash_and_restart();
    let other = world.daemon();
    first.events().until_state("hibernated");
    assert_eq!(first.on(&other).call("label")["labels"], json!({ "q": "x=y", "team": "a" }));

    let before = second.call("inspect");
    let history = second.history();
    let after = second.on(&other).call("label tier=gold");
    for unchanged in ["state", "stateSince", "lastActivityAt", "owner"] {
        assert_eq!(after[unchanged], before[unchanged]);
    }
    assert!(second.history() == history && !other.has_children());
    let fork = second.call("fork");
    assert_eq!(fork["labels"], json!({ "team": "b", "tier": "gold" }));
    second.ask("wake up");
    second
        .on(&other)
        .command("label a=b --json")
        .output()
        .is_refused_with(1, "SESSION_OWNED_ELSEWHERE");

    let first = &*first.reference;
    let second = &*second.reference;
    let fork = fork["ref"].as_str().unwrap();
    for (flags, wanted) in [
        ("--label team=b", vec![second, fork]),
        ("--label team --label q=x=y", vec![first]),
        ("--label tier --state hibernated,exited", vec![fork]),
        ("--user ann --agent plain", vec![first]),
        ("--agent pi", vec![]),
    ] {
        let listed = daemon.agentd("session list --json").words(flags).output().json();
        let listed: Vec<_> =
            listed.as_array().unwrap().iter().map(|session| &session["ref"]).collect();
        assert_eq!(listed, wanted, "{flags}");
    }
    let table = daemon.agentd("session list --user ann").output().text();
    assert!(table.ends_with("q=x=y,team=a\n") && table.lines().count() == 2, "{table}");
    daemon.agentd("session list --state asleep").output().is_refused(1).mentions("hibernated");
}

#[test]
fn bad_labels_are_refused_and_change_nothing() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run --rpc --label é=1 -- cat").output().is_refused_with(1, "INVALID_ARGUMENT");
    assert!(daemon.sessions().is_empty());
    let session = daemon.agentd("run --rpc -- cat").detach();
    let most: String = (0..32).map(|n| format!(" k{n}={}", "v".repeat(256))).collect();
    let labels = session.call(&format!("label{most}"))["labels"].clone();
    for (words, code) in [
        ("one=more", "LIMIT_EXCEEDED"),
        (&format!("k0={}", "v".repeat(257)), "LIMIT_EXCEEDED"),
        ("novalue", "INVALID_ARGUMENT"),
        ("=nokey", "INVALID_ARGUMENT"),
        ("k0=v --remove k0", "INVALID_ARGUMENT"),
    ] {
        session.command("label --json").words(words).output().is_refused_with(1, code);
    }
    assert_eq!(session.call("label")["labels"], labels);
}

#[test]
fn a_label_and_a_wake_that_race_on_two_daemons_both_land_or_the_label_says_it_did_not() {
    let world = World::new();
    let daemon = world.daemon();
    let other = world.daemon();
    let session = daemon.agentd("run --rpc -- cat").detach();
    session.hibernate();
    for round in 0..8 {
        let label = session.on(&other).command(&format!("label round={round} --json"));
        let racers = [label, session.command("send hello --wait")].map(|command| command.spawn());
        let [labelled, sent] = racers.map(Process::finish);
        sent.succeeds();
        session.call("hibernate");
        if labelled.is_success() {
            assert_eq!(session.call("label")["labels"]["round"], round.to_string());
        } else {
            labelled.is_refused_with(1, "SESSION_OWNED_ELSEWHERE");
        }
    }
}
