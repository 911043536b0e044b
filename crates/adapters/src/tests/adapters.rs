//! Tests the adapters against what pi really prints.

use std::path::Path;

use agentd_types::{Mode, ResumeState};
use bytes::Bytes;
use serde_json::{Value, json};

use super::fixtures::{built_in, load, map};
use crate::{
    Adapter,
    AgentEvent::{self, *},
    Start,
    lines::MAX_LINE_BYTES,
};

const HANDSHAKE: &str = include_str!("transcripts/handshake.jsonl");
const TOOL_CALL: &str = include_str!("transcripts/tool-call.jsonl");
const DIALOG: &str = include_str!("transcripts/dialog.jsonl");
const RESPONSE: &str = "{\"type\":\"response\"}\n";

fn adapter(profile: &str, mode: Mode, start: Start, captures: ResumeState) -> Box<dyn Adapter> {
    built_in(profile).adapter(mode, start, captures, Path::new("/home/one"))
}

/// Returns an adapter for pi that has sent its handshake.
fn starting(start: Start, captures: ResumeState) -> Box<dyn Adapter> {
    let mut pi = adapter("pi", Mode::Rpc, start, captures);
    assert_eq!(written(&pi.start())[0]["type"], "get_state");
    pi
}

/// Returns an adapter for pi that has completed its handshake.
fn ready() -> Box<dyn Adapter> {
    let mut pi = starting(Start::Fresh, ResumeState::new());
    assert_eq!(pi.read_output(HANDSHAKE.into()), [Ready]);
    pi
}

/// Gives `output` to the adapter, and returns the events other than `Stdout`.
fn events(adapter: &mut Box<dyn Adapter>, output: &str) -> Vec<AgentEvent> {
    let mut events = adapter.read_output(output.to_owned().into());
    events.retain(|event| !matches!(event, Stdout(_)));
    events
}

/// Returns the JSON lines that `events` write to the agent.
fn written(events: &[AgentEvent]) -> Vec<Value> {
    let parse_write = |event: &AgentEvent| match event {
        Write(line) => Some(serde_json::from_slice(line).unwrap()),
        _ => None,
    };
    events.iter().filter_map(parse_write).collect()
}

/// Sends pi a message, and returns the events of the turn in `transcript`.
fn turn(transcript: &str) -> Vec<AgentEvent> {
    let mut pi = ready();
    assert!(matches!(pi.send_message("go")[..], [Write(_), Busy]));
    events(&mut pi, transcript)
}

#[test]
fn output_is_unchanged_except_for_the_handshake_however_it_is_split() {
    let before = "a warning \u{2028}\r\n".as_bytes();
    let after = b"\xff unfinished";
    let output = [before, HANDSHAKE.as_bytes(), TOOL_CALL.as_bytes(), after].concat();
    for size in [1, 2, 7, 100, 700, output.len()] {
        let mut pi = starting(Start::Fresh, ResumeState::new());
        let mut shown = Vec::new();
        let mut rest = Vec::new();
        for event in
            output.chunks(size).flat_map(|chunk| pi.read_output(Bytes::copy_from_slice(chunk)))
        {
            match event {
                Stdout(bytes) => shown.extend(bytes),
                other => rest.push(other),
            }
        }
        assert_eq!(shown, [before, TOOL_CALL.as_bytes(), after].concat());
        let call = ToolCall { name: "bash".into(), arguments: r#"{"command":"echo hi"}"#.into() };
        let seen = Text("seen ".into());
        let one = Text("1".into());
        assert_eq!(rest, [Ready, Busy, call, seen, one, Answer("seen 1".into()), Settled]);
        assert_eq!(pi.end_of_output(), []);
    }
}

#[test]
fn a_line_withheld_for_the_handshake_is_passed_on_at_the_end() {
    let mut pi = starting(Start::Fresh, ResumeState::new());
    assert_eq!(pi.read_output("crash".into()), []);
    assert_eq!(pi.end_of_output(), [Stdout("crash".into())]);
}

#[test]
fn a_message_stays_one_json_string() {
    let text = "\"}\n{\"type\":\"abort\"} {home} \u{2028}";
    assert_eq!(written(&ready().send_message(text))[0]["message"], text);
}

#[test]
fn failures_retries_and_rejections_settle_once() {
    let failed = turn(include_str!("transcripts/model-fails.jsonl"));
    assert!(matches!(&failed[..], [Error(error), Settled] if error.starts_with("400")));
    let retried = turn(include_str!("transcripts/retry.jsonl"));
    assert!(matches!(retried[..], [Error(_), Text(_), Text(_), Answer(_), Settled]));
    let rejection =
        json!({"type": "response", "command": "prompt", "success": false, "error": "no"});
    assert_eq!(turn(&format!("{rejection}\n")), [Error("no".into()), Settled]);
}

#[test]
fn an_aborted_turn_is_not_an_error() {
    let transcript = include_str!("transcripts/abort.jsonl");
    let (accepted, rest) = transcript.split_at(transcript.find('\n').unwrap() + 1);
    let mut pi = ready();
    assert_eq!(pi.interrupt(), []);
    pi.send_message("go");
    assert_eq!(events(&mut pi, accepted), []);
    assert_eq!(written(&pi.interrupt()).last().unwrap()["type"], "abort");
    assert_eq!(events(&mut pi, &RESPONSE.repeat(2)), []);
    assert_eq!(events(&mut pi, rest), [Text("seen ".into()), Settled]);
}

#[test]
fn an_interrupt_that_comes_before_its_turn_starts_is_sent_again() {
    let mut pi = ready();
    pi.send_message("go");
    pi.interrupt();
    assert_eq!(events(&mut pi, &RESPONSE.repeat(3)), []);
    let sent = written(&events(&mut pi, TOOL_CALL));
    assert_eq!(sent.iter().filter(|line| line["type"] == "abort").count(), 1);
}

#[test]
fn a_fork_from_the_first_message_leaves_nothing_to_resume() {
    let mut pi = ready();
    events(&mut pi, TOOL_CALL);
    pi.observe_input(b"{\"type\":\"fork\"}\n");
    let asked = events(&mut pi, "{\"type\":\"response\",\"command\":\"fork\"}\n");
    assert_eq!(written(&asked)[0]["type"], "get_state");
    let state = HANDSHAKE.replace("\"messageCount\":0", "\"messageCount\":1");
    assert_eq!(pi.read_output(state.into()), [Settled]);
    assert!(!pi.resume_state().contains_key("begun"));
}

#[test]
fn an_interrupt_cancels_approvals_first_and_a_slash_command_settles() {
    let (request, response) = DIALOG.split_at(DIALOG.find('\n').unwrap() + 1);
    let mut pi = ready();
    pi.send_message("/ask");
    let [Approval { id, title, detail }] = &events(&mut pi, request)[..] else { panic!() };
    assert_eq!([title, detail], ["Run it?", "echo hi"]);

    let emitted = pi.interrupt();
    let cancel = json!({"type": "extension_ui_response", "id": id, "cancelled": true});
    assert_eq!(written(&emitted)[0], cancel);
    assert_eq!(emitted[1], ApprovalClosed { id: id.clone() });
    assert_eq!(events(&mut pi, &RESPONSE.repeat(3)), []);
    assert!(matches!(events(&mut pi, response)[..], [Write(_)]));
    assert_eq!(pi.read_output(HANDSHAKE.into()), [Settled]);
}

#[test]
fn the_agent_is_busy_until_it_has_answered_a_clients_requests() {
    let mut pi = ready();
    assert_eq!(pi.observe_input(b"{\"type\":\"comp"), []);
    assert_eq!(pi.observe_input(b"act\"}\r\nnot JSON\n"), [Busy]);
    let [Approval { id, .. }] = &events(&mut pi, DIALOG.split_inclusive('\n').next().unwrap())[..]
    else {
        panic!()
    };
    let answer = format!("{}\n", json!({"type": "extension_ui_response", "id": id}));
    assert_eq!(pi.observe_input(answer.as_bytes()), [ApprovalClosed { id: id.clone() }]);
    assert_eq!(events(&mut pi, RESPONSE), []);
    assert_eq!(events(&mut pi, RESPONSE), [Settled]);

    pi.observe_input(b"{\"unfinished");
    assert!(matches!(&pi.send_message("go")[..], [Write(line), Busy] if line.starts_with(b"\n{")));
}

#[test]
fn a_resume_must_find_the_captured_conversation() {
    let mut pi = ready();
    let before_first_message = pi.resume_state().clone();
    events(&mut pi, TOOL_CALL);
    let saved = pi.resume_state().clone();
    assert!(saved["file"].starts_with("{home}/.pi/agent/sessions/"));

    let same = HANDSHAKE.replace("\"messageCount\":0", "\"messageCount\":4");
    let other = same.replace(&saved["id"], "other");
    let wake = |start, captures: &ResumeState, reply: &str| {
        let mut pi = starting(start, captures.clone());
        (events(&mut pi, reply).remove(0), pi.resume_state()["id"].clone())
    };
    assert_eq!(wake(Start::Resume, &saved, &same), (Ready, saved["id"].clone()));
    assert_eq!(wake(Start::Moved, &saved, &other), (Ready, "other".into()));
    assert_eq!(wake(Start::Resume, &before_first_message, &other), (Ready, "other".into()));
    assert!(matches!(wake(Start::Resume, &saved, &other), (Mismatch(_), id) if id == saved["id"]));
    assert!(matches!(wake(Start::Resume, &saved, HANDSHAKE), (Mismatch(_), _)));
    assert!(matches!(starting(Start::Moved, saved).end_of_output()[..], [Mismatch(_)]));
}

#[test]
fn a_line_is_read_up_to_the_limit_and_passed_on_beyond_it() {
    let mut pi = ready();
    let start = r#"{"type":"agent_start"}"#;
    let padding = Bytes::from(vec![b' '; MAX_LINE_BYTES - start.len()]);
    for (end, expected) in [(" \n", vec![]), ("\n", vec![Busy])] {
        pi.read_output(start.into());
        assert_eq!(pi.read_output(padding.clone()).len(), 1);
        assert_eq!(events(&mut pi, end), expected);
    }
}

#[test]
fn deep_nesting_and_half_a_surrogate_pair_do_not_hide_a_line() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let event = r#"{"type":"text_delta","delta":"a\n\ud83d"}"#;
    let line = format!(r#"{{"x":{deep},"type":"message_update","assistantMessageEvent":{event}}}"#);
    let emitted = events(&mut ready(), &format!("{line}\n"));
    assert!(matches!(&emitted[..], [Text(text)] if text.starts_with("a\n\u{fffd}")));
}

#[test]
fn rules_apply_in_json_mode_but_not_in_print_mode_or_to_plain() {
    for (profile, mode) in [("pi", Mode::Json), ("pi", Mode::Print), ("plain", Mode::Rpc)] {
        let mut agent = adapter(profile, mode, Start::Fresh, ResumeState::new());
        assert_eq!(agent.has_turns(), profile == "pi");
        assert_eq!(agent.start(), [Ready]);
        assert_eq!(agent.send_message("task"), [Write("task\n".into())]);
        assert_eq!(agent.observe_input(b"more\n"), []);
        let emitted = agent.read_output(TOOL_CALL.into());
        assert_eq!(emitted[0], Stdout(TOOL_CALL.into()));
        assert_eq!(emitted[1..].last(), (mode == Mode::Json).then_some(&Settled));
    }
}

#[test]
fn in_json_mode_the_rules_write_nothing_and_wait_for_no_reply() {
    let text =
        "extends = 'pi'\nrules.ping = { when = { '/type' = 'ping' }, send = {}, handshake = true }";
    let profile = load(&[("a", text)]).unwrap().get("a").unwrap();
    let mut agent = profile.adapter(Mode::Json, Start::Fresh, ResumeState::new(), Path::new("/h"));
    assert_eq!(agent.start(), [Ready]);
    assert_eq!(events(&mut agent, "{\"type\":\"ping\"}\n"), []);

    let request = DIALOG.split_inclusive('\n').next().unwrap();
    let [Approval { id, .. }] = &events(&mut agent, request)[..] else { panic!() };
    assert_eq!(agent.answer_approval(id, true), None);
    assert_eq!(agent.interrupt(), []);
    assert_eq!(agent.end_of_output(), [ApprovalClosed { id: id.clone() }]);
}

#[test]
fn an_approval_is_answered_only_once() {
    let mut pi = ready();
    let request = DIALOG.split_inclusive('\n').next().unwrap();
    let [Approval { id, .. }] = &events(&mut pi, request)[..] else { panic!() };
    let emitted = pi.answer_approval(id, true).unwrap();
    assert_eq!(written(&emitted)[0]["confirmed"], true);
    assert_eq!(emitted[1..], [ApprovalClosed { id: id.clone() }]);
    assert_eq!(pi.answer_approval(id, true), None);
}

#[test]
fn the_documented_example_holds_a_conversation_and_resumes_it() {
    let page = include_str!("../../../../docs/reference/profiles.md");
    let example = page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let profile = load(&[("acme", example)]).unwrap().get("acme").unwrap();
    let new = |start, captures| profile.adapter(Mode::Rpc, start, captures, Path::new("/h"));
    let opened = "{\"id\":\"open\",\"result\":{\"thread\":\"t1\"}}\n";

    let mut acme = new(Start::Fresh, ResumeState::new());
    assert_eq!(written(&acme.start()), [json!({"id": "open", "method": "create"})]);
    assert_eq!(acme.read_output(opened.into()), [Ready]);
    let turn = json!({"id": 2, "method": "turn", "params": {"thread": "t1", "text": "hi"}});
    assert_eq!(written(&acme.send_message("hi")), [turn]);
    let pong = events(&mut acme, "{\"id\":7,\"method\":\"ping\"}\n");
    assert_eq!(written(&pong), [json!({"id": 7, "result": "pong"})]);
    let done = json!({"method": "done", "params": {"parts": [{"text": "a"}, {}, {"text": "b"}]}});
    assert_eq!(events(&mut acme, &format!("{done}\n")), [Answer("ab".into()), Settled]);
    assert_eq!(acme.resume_state(), &map(&[("thread", "t1")]));

    let mut woken = new(Start::Resume, acme.resume_state().clone());
    assert_eq!(written(&woken.start())[0]["params"]["thread"], "t1");
    assert_eq!(woken.read_output(opened.into()), [Ready]);
}
