//! The protocol, against what pi really prints.

use std::path::Path;

use agentd_types::{Mode, ResumeState};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{built_in, load, map};
use crate::{
    AgentEvent::{self, *},
    Start,
    lines::MAX_LINE_BYTES,
    protocol::Protocol,
};

const HANDSHAKE: &str = include_str!("transcripts/handshake.jsonl");
const TOOL_CALL: &str = include_str!("transcripts/tool-call.jsonl");
const DIALOG: &str = include_str!("transcripts/dialog.jsonl");
const RESPONSE: &str = "{\"type\":\"response\"}\n";

fn protocol(profile: &str, mode: Mode, start: Start, captures: ResumeState) -> Protocol {
    Protocol::new(built_in(profile), mode, start, captures, Path::new("/home/one"))
}

fn starting(start: Start, captures: ResumeState) -> Protocol {
    let mut pi = protocol("pi", Mode::Rpc, start, captures);
    assert_eq!(written(&pi.start())[0]["type"], "get_state");
    pi
}

fn ready() -> Protocol {
    let mut pi = starting(Start::Fresh, ResumeState::new());
    assert_eq!(pi.output(HANDSHAKE.into()), [Ready]);
    pi
}

/// What `output` leads to, apart from being shown.
fn events(protocol: &mut Protocol, output: &str) -> Vec<AgentEvent> {
    let actions = protocol.output(output.to_owned().into());
    actions.into_iter().filter(|action| !matches!(action, Stdout(_))).collect()
}

fn written(actions: &[AgentEvent]) -> Vec<Value> {
    let lines =
        actions.iter().filter_map(|it| if let Write(line) = it { Some(line) } else { None });
    lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
}

fn turn(transcript: &str) -> Vec<AgentEvent> {
    let mut pi = ready();
    assert!(matches!(pi.message("go")[..], [Write(_), Busy]));
    events(&mut pi, transcript)
}

#[test]
fn output_is_unchanged_but_for_the_handshake_however_it_is_cut() {
    let (before, after) = ("a warning \u{2028}\r\n".as_bytes(), b"\xff unfinished");
    let output = [before, HANDSHAKE.as_bytes(), TOOL_CALL.as_bytes(), after].concat();
    for size in [1, 2, 7, 100, 700, output.len()] {
        let mut pi = starting(Start::Fresh, ResumeState::new());
        let (mut shown, mut rest) = (Vec::new(), Vec::new());
        for action in output.chunks(size).flat_map(|it| pi.output(Bytes::copy_from_slice(it))) {
            match action {
                Stdout(bytes) => shown.extend(bytes),
                other => rest.push(other),
            }
        }
        assert_eq!(shown, [before, TOOL_CALL.as_bytes(), after].concat());
        let call = ToolCall { name: "bash".into(), arguments: r#"{"command":"echo hi"}"#.into() };
        let (seen, one) = (Text("seen ".into()), Text("1".into()));
        assert_eq!(rest, [Ready, Busy, call, seen, one, Answer("seen 1".into()), Settled]);
        assert_eq!(pi.end(), []);
    }
}

#[test]
fn a_line_held_for_the_handshake_is_shown_at_the_end() {
    let mut pi = starting(Start::Fresh, ResumeState::new());
    assert_eq!(pi.output("crash".into()), []);
    assert_eq!(pi.end(), [Stdout("crash".into())]);
}

#[test]
fn a_message_stays_one_json_string() {
    let text = "\"}\n{\"type\":\"abort\"} {home} \u{2028}";
    assert_eq!(written(&ready().message(text))[0]["message"], text);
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
    pi.message("go");
    assert_eq!(events(&mut pi, accepted), []);
    assert_eq!(written(&pi.interrupt()).last().unwrap()["type"], "abort");
    assert_eq!(events(&mut pi, &RESPONSE.repeat(2)), []);
    assert_eq!(events(&mut pi, rest), [Text("seen ".into()), Settled]);
}

#[test]
fn an_abort_that_overtakes_its_turn_is_sent_again() {
    let mut pi = ready();
    pi.message("go");
    pi.interrupt();
    assert_eq!(events(&mut pi, &RESPONSE.repeat(3)), []);
    let sent = written(&events(&mut pi, TOOL_CALL));
    assert_eq!(sent.iter().filter(|line| line["type"] == "abort").count(), 1);
}

#[test]
fn a_fork_from_the_first_message_leaves_nothing_to_resume() {
    let mut pi = ready();
    events(&mut pi, TOOL_CALL);
    pi.input(b"{\"type\":\"fork\"}\n");
    let asked = events(&mut pi, "{\"type\":\"response\",\"command\":\"fork\"}\n");
    assert_eq!(written(&asked)[0]["type"], "get_state");
    let state = HANDSHAKE.replace("\"messageCount\":0", "\"messageCount\":1");
    assert_eq!(pi.output(state.into()), [Settled]);
    assert!(!pi.captures().contains_key("begun"));
}

#[test]
fn an_interrupt_cancels_dialogs_first_and_a_slash_command_settles() {
    let (request, response) = DIALOG.split_at(DIALOG.find('\n').unwrap() + 1);
    let mut pi = ready();
    pi.message("/ask");
    let [Approval { id, title, detail }] = &events(&mut pi, request)[..] else { panic!() };
    assert_eq!([title, detail], ["Run it?", "echo hi"]);

    let actions = pi.interrupt();
    let cancel = json!({"type": "extension_ui_response", "id": id, "cancelled": true});
    assert_eq!(written(&actions)[0], cancel);
    assert_eq!(actions[1], ApprovalClosed { id: id.clone() });
    assert_eq!(events(&mut pi, &RESPONSE.repeat(3)), []);
    assert!(matches!(events(&mut pi, response)[..], [Write(_)]));
    assert_eq!(pi.output(HANDSHAKE.into()), [Settled]);
}

#[test]
fn the_users_requests_are_busy_until_answered() {
    let mut pi = ready();
    assert_eq!(pi.input(b"{\"type\":\"comp"), []);
    assert_eq!(pi.input(b"act\"}\r\nnot JSON\n"), [Busy]);
    let [Approval { id, .. }] = &events(&mut pi, DIALOG.split_inclusive('\n').next().unwrap())[..]
    else {
        panic!()
    };
    let answer = format!("{}\n", json!({"type": "extension_ui_response", "id": id}));
    assert_eq!(pi.input(answer.as_bytes()), [ApprovalClosed { id: id.clone() }]);
    assert_eq!(events(&mut pi, RESPONSE), []);
    assert_eq!(events(&mut pi, RESPONSE), [Settled]);

    pi.input(b"{\"unfinished");
    assert!(matches!(&pi.message("go")[..], [Write(line), Busy] if line.starts_with(b"\n{")));
}

#[test]
fn a_resume_must_find_the_captured_conversation() {
    let mut pi = ready();
    let unbegun = pi.captures().clone();
    events(&mut pi, TOOL_CALL);
    let saved = pi.captures().clone();
    assert!(saved["file"].starts_with("{home}/.pi/agent/sessions/"));

    let same = HANDSHAKE.replace("\"messageCount\":0", "\"messageCount\":4");
    let other = same.replace(&saved["id"], "other");
    let wake = |start, captures: &ResumeState, reply: &str| {
        let mut pi = starting(start, captures.clone());
        (events(&mut pi, reply).remove(0), pi.captures()["id"].clone())
    };
    assert_eq!(wake(Start::Resume, &saved, &same), (Ready, saved["id"].clone()));
    assert_eq!(wake(Start::Moved, &saved, &other), (Ready, "other".into()));
    assert_eq!(wake(Start::Resume, &unbegun, &other), (Ready, "other".into()));
    assert!(matches!(wake(Start::Resume, &saved, &other), (Mismatch(_), id) if id == saved["id"]));
    assert!(matches!(wake(Start::Resume, &saved, HANDSHAKE), (Mismatch(_), _)));
    assert!(matches!(starting(Start::Moved, saved).end()[..], [Mismatch(_)]));
}

#[test]
fn a_line_is_read_up_to_the_limit_and_passed_on_beyond_it() {
    let mut pi = ready();
    let start = r#"{"type":"agent_start"}"#;
    let padding = Bytes::from(vec![b' '; MAX_LINE_BYTES - start.len()]);
    for (end, expected) in [(" \n", vec![]), ("\n", vec![Busy])] {
        pi.output(start.into());
        assert_eq!(pi.output(padding.clone()).len(), 1);
        assert_eq!(events(&mut pi, end), expected);
    }
}

#[test]
fn deep_nesting_and_half_a_surrogate_pair_do_not_hide_a_line() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let event = r#"{"type":"text_delta","delta":"a\n\ud83d"}"#;
    let line = format!(r#"{{"x":{deep},"type":"message_update","assistantMessageEvent":{event}}}"#);
    let actions = events(&mut ready(), &format!("{line}\n"));
    assert!(matches!(&actions[..], [Text(text)] if text.starts_with("a\n\u{fffd}")));
}

#[test]
fn rules_apply_in_json_mode_but_not_in_print_mode_or_to_plain() {
    for (profile, mode) in [("pi", Mode::Json), ("pi", Mode::Print), ("plain", Mode::Rpc)] {
        let mut agent = protocol(profile, mode, Start::Fresh, ResumeState::new());
        assert_eq!(agent.start(), [Ready]);
        assert_eq!(agent.message("task"), [Write("task\n".into())]);
        assert_eq!(agent.input(b"more\n"), []);
        let actions = agent.output(TOOL_CALL.into());
        assert_eq!(actions[0], Stdout(TOOL_CALL.into()));
        assert_eq!(actions[1..].last(), (mode == Mode::Json).then_some(&Settled));
    }
}

#[test]
fn the_documented_example_holds_a_conversation_and_resumes_it() {
    let page = include_str!("../../../../docs/reference/profiles.md");
    let example = page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let profile = load(&[("acme.toml", example)]).unwrap().get("acme").unwrap();
    let new = |start, it| Protocol::new(profile.clone(), Mode::Rpc, start, it, Path::new("/h"));
    let opened = "{\"id\":\"open\",\"result\":{\"thread\":\"t1\"}}\n";

    let mut acme = new(Start::Fresh, ResumeState::new());
    assert_eq!(written(&acme.start()), [json!({"id": "open", "method": "create"})]);
    assert_eq!(acme.output(opened.into()), [Ready]);
    let turn = json!({"id": 2, "method": "turn", "params": {"thread": "t1", "text": "hi"}});
    assert_eq!(written(&acme.message("hi")), [turn]);
    let pong = events(&mut acme, "{\"id\":7,\"method\":\"ping\"}\n");
    assert_eq!(written(&pong), [json!({"id": 7, "result": "pong"})]);
    let done = json!({"method": "done", "params": {"parts": [{"text": "a"}, {}, {"text": "b"}]}});
    assert_eq!(events(&mut acme, &format!("{done}\n")), [Answer("ab".into()), Settled]);
    assert_eq!(acme.captures(), &map(&[("thread", "t1")]));

    let mut woken = new(Start::Resume, acme.captures().clone());
    assert_eq!(written(&woken.start())[0]["params"]["thread"], "t1");
    assert_eq!(woken.output(opened.into()), [Ready]);
}
