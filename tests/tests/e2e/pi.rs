//! The real `pi` in each mode, under the `pi` and `helix` profiles.

use std::os::unix::fs::symlink;

use agentd_tests::model::{self, TOOL_REPORT};
use agentd_tests::{World, repository};

#[test]
fn print_mode_prints_the_final_answer() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run -p").arg("run: echo made | tee file").output();
    run.prints(format!("{TOOL_REPORT}made\n"));
    assert_eq!(world.read("file"), "made\n");
    assert_eq!(daemon.session(&run.reference()).call("inspect")["agent"], "pi");
}

#[test]
fn a_task_that_looks_like_flags_or_a_file_stays_text() {
    let world = World::new();
    let daemon = world.daemon();
    let task = "--version @README.md $(id)";
    let run = daemon.agentd("run -p").output_from(task.as_bytes());
    run.prints(model::answer(task, 0) + "\n");
}

#[test]
fn json_mode_prints_the_agents_events_and_nothing_else() {
    let world = World::new();
    let daemon = world.daemon();
    let events = daemon.agentd("run --mode json hello").output().json_lines();
    assert_eq!(events[0]["type"], "session");
    let last = events.iter().rfind(|event| event["type"] == "message_end").unwrap();
    assert_eq!(last["message"]["content"][0]["text"], model::answer("hello", 0));
}

#[test]
fn rpc_mode_passes_the_agents_protocol_both_ways() {
    let world = World::new();
    let daemon = world.daemon();
    let mut run = daemon.agentd("run --mode rpc").spawn();
    run.write(b"{\"id\":\"mine\",\"type\":\"prompt\",\"message\":\"hello\"}\n");
    run.until_stdout("agent_settled");
    run.close_stdin();

    let output = run.finish();
    let events = output.json_lines();
    assert!(events.iter().any(|event| event["id"] == "mine" && event["success"] == true));
    let last = events.iter().rfind(|event| event["type"] == "message_end").unwrap();
    assert_eq!(last["message"]["content"][0]["text"], model::answer("hello", 0));
    assert_eq!(daemon.session(&output.reference()).state(), "exited");
}

#[test]
fn a_wake_finds_the_code_that_pi_compiled_and_tools_see_nothing_of_it() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    // Node rewrites a cache entry that it cannot use, which would change its time.
    let list = "run: find ~/.cache/pi-code -type f -size +100k -printf 'entry %f %T@\\n' | sort";
    let before = session.ask(list);
    assert!(before.contains("entry "), "{before}");
    session.hibernate();
    assert_eq!(session.ask(list), before);

    let show = "echo ${NODE_OPTIONS-unset}";
    assert!(session.ask(&format!("run: {show}")).contains("unset"));
    daemon.agentd("exec").arg(&session.reference).sh(show).output().prints("unset\n");
    let own = daemon.agentd("run -p --pass-env NODE_OPTIONS").env("NODE_OPTIONS", "--no-warnings");
    own.arg(format!("run: {show}")).output().prints(format!("{TOOL_REPORT}--no-warnings\n"));
}

#[test]
fn the_task_of_an_rpc_session_is_its_first_message() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc first").detach();
    assert_eq!(session.ask("recall"), "first");
}

#[test]
fn a_turn_is_logged_as_tool_calls_and_text() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let answer = session.ask("run: echo hi");

    assert_eq!(session.history_of("toolCall")[0]["name"], "bash");
    let pieces = session.history_of("text");
    assert_eq!(
        pieces.iter().filter_map(|piece| piece["text"].as_str()).collect::<String>(),
        answer
    );
}

#[test]
fn the_helix_profile_runs_the_program_named_helix() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p --profile helix hello").output().is_refused(1).mentions("helix");

    symlink(repository().join(".tools/bin/pi"), world.bin.join("helix")).unwrap();
    let session = daemon.agentd("run --mode rpc --profile helix").detach();
    session.ask("hello");
    session.hibernate();
    assert_eq!(session.ask("recall"), "hello");
    assert_eq!(session.call("inspect")["agent"], "helix");
    let fork = daemon.session(session.call("fork")["ref"].as_str().unwrap());
    assert_eq!(fork.ask("recall"), "hello\nrecall");
}

#[test]
fn the_helix_profile_prefers_mutagent_helix_and_gives_it_the_licence() {
    let world = World::new();
    let daemon = world.daemon();
    for name in ["helix", "mutagent-helix"] {
        world.write(world.bin.join(name), format!("#!/bin/sh\necho {name} $* $HELIX_LICENSE\n"));
        world.program("chmod").arg("+x").arg(world.bin.join(name)).output().succeeds();
        let run = daemon.agentd("run -p --profile helix hello").env("HELIX_LICENSE", "made-up");
        run.output().prints(format!("{name} -p made-up\n"));
    }
}

#[test]
fn a_conversation_that_was_saved_in_mid_line_goes_on() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("one");
    let cut = r#"printf '{"type":"message","id":"cu' >> "$(ls ~/.pi/agent/sessions/*.jsonl)""#;
    daemon.agentd("exec").arg(&session.reference).sh(cut).output().succeeds();
    session.call("hibernate --force");
    session.ask("two");
    // The next entry must not have been appended to the truncated line.
    session.hibernate();
    assert_eq!(session.ask("recall"), "one\ntwo");
}
