//! `session logs` shows a session's events in a form for people.

use agentd_tests::{Session, World, model};

/// The lines without their times, with single spaces.
fn log_lines(session: &Session, flags: &str) -> Vec<String> {
    let text = session.command(&format!("logs {flags}")).output().succeeds().text();
    text.lines().map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn logs_show_turns_tool_calls_and_errors_of_a_sleeping_session_without_waking_it() {
    let world = World::new();
    let daemon = world.daemon();
    let other = world.daemon();
    let session = daemon.agentd("run --rpc --approve ask").arg("run: echo hi").detach();
    let mut events = session.events();
    events.until_state("waiting");
    session.call("approve");
    events.until("messageRetired");
    session.command("send fail --wait").output().exits(1);
    session.call("hibernate");

    let session = session.on(&other);
    let lines = log_lines(&session, "");
    let mut rest = lines.iter();
    for (kind, text) in [
        ("message", "run: echo hi"),
        ("turn", "began"),
        ("tool", "bash: echo hi"),
        ("approval", "echo hi"),
        ("agent", "The tool printed: hi"),
        ("checkpoint", ""),
        ("turn", "done after"),
        ("error", model::FAILURE),
        ("turn", "failed after"),
        ("state", "hibernated"),
    ] {
        let is_it = |line: &String| line.starts_with(kind) && line.contains(text);
        assert!(rest.any(is_it), "{kind} {text:?} is not in its place in {lines:#?}");
    }
    assert!(!lines.iter().any(|line| line.starts_with("stdout")), "{lines:#?}");
    assert_eq!(log_lines(&session, "--tail 7"), lines[lines.len() - 7..]);
    assert_eq!(session.call("logs").as_array().unwrap().len(), lines.len());
    assert!(session.state() == "hibernated" && !other.has_children());
}

#[test]
fn logs_show_a_commands_output_and_follow_it_across_a_sleep_to_its_end() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --rpc -- sh").detach();
    session.send("seq 5000; printf 'prompt> '");
    let follower = session.command("logs --follow --tail 2").spawn();
    session.attach().until_stdout("prompt> ");
    session.call("hibernate");
    let all = log_lines(&session, "");
    let numbers = all.iter().filter_map(|line| line.strip_prefix("stdout ")?.parse::<u32>().ok());
    assert!(numbers.eq(1..=5000) && all.contains(&"stdout prompt>".to_owned()));
    for count in [0, 3, 4000, 100_000] {
        assert_eq!(
            log_lines(&session, &format!("-n {count}")),
            all[all.len().saturating_sub(count)..]
        );
    }

    session.send("printf 'no end'");
    follower.until_stdout("stdout      no end\n");
    session.send("echo bye >&2");
    follower.until_stdout("stderr      bye\n");

    // A crash leaves a gap in the event numbers, and the first event that `--tail` tries falls into
    // that gap.
    let _daemon = daemon.crash_and_restart();
    session.call("stop");
    let all = log_lines(&session, "");
    assert_eq!(log_lines(&session, "--tail 30"), all[all.len() - 30..]);
    let text = follower.finish().succeeds().text();
    assert!(text.contains("its daemon died") && text.ends_with("state       exited\n"), "{text}");
    session.command("logs --tail 100001").output().is_refused(1);
}
