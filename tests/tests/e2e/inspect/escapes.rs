//! Nothing that an agent writes or names can control the operator's terminal.

use agentd_tests::{Signal, SleepCommand, World, eventually};

use crate::UNTIL_GO;

/// ESC, BEL, DEL, the C1 form of CSI, a right-to-left override, an isolate and a mark.
const HOSTILE: &str = "<\x1b]0;x\x07\x7f\u{9b}2J\u{202e}\u{2067}\u{200f}>";

#[track_caller]
fn assert_shown_harmlessly(view: &str, bytes: &[u8]) {
    let text = str::from_utf8(bytes).expect("no raw byte gets through");
    let steers = |c: char| c != '\n' && (c.is_control() || (!c.is_ascii() && HOSTILE.contains(c)));
    assert!(!text.contains(steers), "{view} printed {text:?}");
    assert!(
        text.contains(r"\u{9b}2J\u{202e}") || text.contains(r"\u009b2J\u202e"),
        "{view}: {text}"
    );
}

#[test]
fn an_agents_escape_sequences_never_reach_the_terminal() {
    let world = World::new();
    let daemon = world.daemon();
    let watches = ["", "--json"].map(|json| daemon.agentd("session watch").words(json).spawn());
    watches.iter().for_each(|watch| drop(watch.until_stdout("synced")));
    let workspace = world.directory(HOSTILE);
    let child = SleepCommand::unique();
    let script = format!(
        r#"printf '%s\233\r.\n' "$0"; sh -c '{child}; true' "$0" &
        {UNTIL_GO}; echo "$0" >&2; exit 9"#
    );
    let run = daemon.agentd("run --rpc -C").arg(&workspace).arg("--user").arg(HOSTILE);
    let session = run.arg("--label").arg(format!("a={HOSTILE}")).sh(script).arg(HOSTILE).detach();
    child.until_running();
    session.attach().until_stdout(HOSTILE);
    let processes = session.command("inspect").output().text();
    let line = processes.lines().find(|line| line.contains("  sh -c sleep")).expect("the child");
    assert_shown_harmlessly("the process tree", line.as_bytes());

    let assert_all_harmless = || {
        for json in ["", "--json"] {
            for view in ["inspect", "logs", "label"] {
                let shown = session.command(view).words(json).output();
                assert_shown_harmlessly(view, &shown.succeeds().stdout);
            }
            let listed = daemon.agentd("session list").words(json).output();
            assert_shown_harmlessly("list", &listed.succeeds().stdout);
        }
    };
    assert_all_harmless();
    world.write(workspace.join("go"), "");
    eventually("the agent fails", || session.state() == "failed");
    let failure = session.call("inspect")["lastFailure"]["message"].to_string();
    assert!(failure.contains("]0;x"), "{failure}");
    assert_all_harmless();
    assert_eq!(session.call("inspect")["labels"]["a"], HOSTILE, "JSON keeps the value");
    for watch in watches {
        watch.until_stdout("failed");
        watch.signal(Signal::SIGINT);
        assert_shown_harmlessly("watch", &watch.finish().exits(130).stdout);
    }
}

#[test]
fn json_of_an_agents_files_and_output_cannot_control_the_terminal() {
    let world = World::new();
    let daemon = world.daemon();
    let workspace = world.directory("hostile");
    let run = daemon.agentd("run --rpc -C").arg(&workspace);
    let session = run.sh(r#"echo "$0"; cat"#).arg(HOSTILE).detach();
    let reference = &session.reference;
    session.attach().until_stdout(HOSTILE);
    session.call("checkpoint");
    world.write(workspace.join(HOSTILE), HOSTILE);
    session.call("checkpoint");
    for view in [
        "fs ls REF",
        "fs grep REF 2J",
        "session diff REF",
        "session attach REF --no-follow --events",
    ] {
        let shown = daemon.agentd(&view.replace("REF", reference)).words("--json").output();
        assert_shown_harmlessly(view, &shown.succeeds().stdout);
    }
}
