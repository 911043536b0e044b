//! The events from which a client draws a conversation.

use agentd_tests::model::{FAILURE, REASONING, TOOL_REPORT, answer};
use agentd_tests::{Agent, World};
use serde_json::{Value, json};

use crate::fixture::{
    UNTIL_GO, assert_contains, assert_tokens, last_event, send, start, streamed, text, turn,
    until_retired,
};
use crate::support_table::{checks, supports};

for_each_agent!(
    text_reasoning_usage_and_failures_are_events,
    tool_calls_are_events,
    plans_are_events
);

fn text_reasoning_usage_and_failures_are_events(world: &World) {
    checks(world, &["Reasoning"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    let retired = turn(&session, "think");
    assert_eq!([&retired["outcome"], &retired["cause"]], ["done", "completed"]);
    assert_eq!(retired["answer"], answer("think", 0));
    assert_eq!(streamed(&session, "text"), answer("think", 0));
    assert_contains(&streamed(&session, "reasoning"), REASONING);
    assert_tokens(&retired["usage"], 1);
    assert_tokens(&last_event(&session, "usage"), 1);
    assert_eq!(retired["usage"]["costUsd"].is_f64(), supports(world, "Cost and `--max-cost`"));

    let failed = turn(&session, "fail");
    assert_eq!([&failed["outcome"], &failed["cause"]], ["failed", "error"]);
    assert_contains(&text(&failed["error"]), FAILURE);
    assert_contains(&session.ask("hello"), "You said \"hello\"");

    let logs = session.command("logs").output().succeeds().text();
    for part in [REASONING, &answer("think", 0), FAILURE, "100 tokens in"] {
        assert_contains(&logs, part);
    }
}

fn tool_calls_are_events(world: &World) {
    checks(world, &["Tool calls and results"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    let mut events = session.events();
    let command = "for n in 1 2 3; do echo $((6 * 7)); sleep 0.2; done";
    let message = send(&session, &format!("run: {command}; {UNTIL_GO}; exit 3"));
    let call = events.until("toolCall");
    assert_contains(&text(&call["arguments"]), UNTIL_GO);
    let is_live = supports(world, "A command's live output");
    if is_live {
        let output = events.until("toolOutput");
        assert_eq!(output["id"], call["id"]);
        assert_contains(&text(&output["text"]), "42");
    }
    world.write("go", "");
    let result = events.until("toolResult");
    assert_eq!(result["id"], call["id"]);
    assert_eq!(text(&result["output"]).matches("42").count(), 3, "{result}");
    if supports(world, "A command's exit status") {
        assert_eq!([&result["status"], &result["exitCode"]], [&json!("failed"), &json!(3)]);
    } else {
        assert!(result["exitCode"].is_null(), "{result}");
    }
    let retired = until_retired(&session, &message);
    assert!(text(&retired["answer"]).starts_with(TOOL_REPORT), "{retired}");
    assert_tokens(&retired["usage"], 2);
    assert_eq!(streamed(&session, "toolOutput").is_empty(), !is_live);

    session.ask("run: echo one also run: echo two");
    let ids = |kind| {
        let mut ids: Vec<_> =
            session.history_of(kind).iter().map(|event| text(&event["id"])).collect();
        ids.sort();
        ids
    };
    assert_eq!(ids("toolCall").len(), 3);
    assert_eq!(ids("toolCall"), ids("toolResult"));
    assert_eq!(last_event(&session, "toolResult")["status"], "completed");
}

fn plans_are_events(world: &World) {
    let daemon = world.daemon();
    let session =
        start(world, &daemon, if world.agent == Agent::Claude { "--tools TaskCreate" } else { "" });
    let (tool, arguments): (&str, Value) = match world.agent {
        Agent::Claude => ("TaskCreate", json!({"subject": "Read", "description": "Read it"})),
        Agent::Codex => ("update_plan", json!({"plan": [{"step": "Read", "status": "pending"}]})),
        Agent::Gemini => {
            ("write_todos", json!({"todos": [{"description": "Read", "status": "pending"}]}))
        }
        Agent::OpenCode | Agent::Pi => (
            "todowrite",
            json!({"todos": [{"content": "Read", "status": "pending", "priority": "low"}]}),
        ),
    };
    session.ask(&format!("call: {tool} {arguments}"));
    if supports(world, "Plans") {
        assert_eq!(
            last_event(&session, "plan")["steps"],
            json!([{"text": "Read", "status": "pending"}])
        );
    } else {
        assert!(session.history_of("plan").is_empty());
    }
}
