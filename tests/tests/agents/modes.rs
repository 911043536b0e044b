//! Print, json and rpc mode, each with the agent's own stdout.

use agentd_tests::model::{FAILURE, TOOL_REPORT, answer};
use agentd_tests::{Agent, Process, Signal, SleepCommand, World};
use serde_json::{Value, json};

use crate::fixture::{assert_contains, assert_tokens, last_event, run, text};
use crate::support_table::checks;

for_each_agent!(
    print_mode_prints_the_answer_and_its_task_can_be_undone,
    a_failed_model_call_fails_a_task,
    ctrl_c_ends_a_task_and_its_command,
    json_mode_prints_the_agents_own_lines,
    a_client_can_speak_the_agents_protocol,
);

fn print_mode_prints_the_answer_and_its_task_can_be_undone(world: &World) {
    checks(world, &["Print mode"]);
    let daemon = world.daemon();
    let task = "run: echo changed | tee README.md";
    let output = run(world, &daemon, "-p").arg(task).output();
    let printed = output.succeeds().text();
    assert!(printed.starts_with(TOOL_REPORT) && printed.contains("changed"), "{output}");
    assert_eq!(world.model.request_for(task).key, Agent::KEY);
    assert_eq!(world.read("README.md"), "changed\n");

    let listed = &daemon.sessions()[0];
    assert_eq!(listed["task"], task);
    assert_tokens(&listed["usage"], 2);
    let undone = daemon.session(&text(&listed["ref"])).call("undo");
    assert_eq!(undone["message"], task);
    assert_eq!(world.read("README.md"), "# A project\n");
}

fn a_failed_model_call_fails_a_task(world: &World) {
    let daemon = world.daemon();
    run(world, &daemon, "-p fail").output().exits(1).has_stdout("").mentions(FAILURE);
    // In json mode the exit status is the agent's own, and pi's is 0.
    run(world, &daemon, "--mode json fail").output();
    for listed in daemon.sessions() {
        let retired = last_event(&daemon.session(&text(&listed["ref"])), "messageRetired");
        assert_eq!(retired["outcome"], "failed");
        assert_contains(&text(&retired["error"]), FAILURE);
    }
}

fn ctrl_c_ends_a_task_and_its_command(world: &World) {
    let daemon = world.daemon();
    let sleep = SleepCommand::unique();
    let mut task = run(world, &daemon, "-p").arg(format!("run: {sleep}")).spawn();
    task.close_stdin();
    sleep.until_running();
    task.signal(Signal::SIGINT);
    task.finish().exits(130);
    sleep.until_gone();
}

fn json_mode_prints_the_agents_own_lines(world: &World) {
    checks(world, &["JSON mode"]);
    let daemon = world.daemon();
    let lines =
        run(world, &daemon, "--mode json").arg("run: echo $((6 * 7))").output().json_lines();
    let own_type = match world.agent {
        Agent::Claude | Agent::Gemini => "result",
        Agent::Codex => "turn.completed",
        Agent::OpenCode => "step_finish",
        Agent::Pi => "agent_end",
    };
    assert!(lines.iter().any(|line| line["type"] == own_type), "{lines:#?}");

    let session = daemon.session(&text(&daemon.sessions()[0]["ref"]));
    let result = last_event(&session, "toolResult");
    assert_eq!(result["id"], last_event(&session, "toolCall")["id"]);
    assert_contains(&text(&result["output"]), "42");
    let retired = last_event(&session, "messageRetired");
    assert_contains(&text(&retired["answer"]), TOOL_REPORT);
    assert_tokens(&retired["usage"], 2);
}

fn a_client_can_speak_the_agents_protocol(world: &World) {
    checks(world, &["Its own protocol on stdin"]);
    let daemon = world.daemon();
    let mut client = run(world, &daemon, "--mode rpc").spawn();
    let session = daemon.session(&client.reference());
    let prompt = match world.agent {
        Agent::Claude => json!({"type": "user", "message": {"role": "user", "content": "hello"}}),
        Agent::Codex => {
            let greeting = json!({"clientInfo": {"name": "test", "version": "1"}});
            call(&mut client, "initialize", greeting);
            let thread = &call(&mut client, "thread/start", json!({}))["thread"]["id"];
            let params = json!({"threadId": thread, "input": [{"type": "text", "text": "hello"}]});
            json!({"id": 1, "method": "turn/start", "params": params})
        }
        Agent::Gemini | Agent::OpenCode => {
            call(&mut client, "initialize", json!({"protocolVersion": 1}));
            let opened =
                call(&mut client, "session/new", json!({"cwd": world.workspace, "mcpServers": []}));
            let params = json!({"sessionId": opened["sessionId"], "prompt": [{"type": "text", "text": "hello"}]});
            json!({"jsonrpc": "2.0", "id": 1, "method": "session/prompt", "params": params})
        }
        Agent::Pi => json!({"type": "prompt", "message": "hello"}),
    };
    client.write(format!("{prompt}\n").as_bytes());
    client.until_stdout("Earlier");

    // The session has followed the client's conversation.
    let mut events = session.events();
    events.until("usage");
    events.until_state("idle");
    session.call("hibernate");
    assert_eq!(session.ask("again"), answer("again", 1));
}

/// Makes a JSON-RPC call on the agent's stdin, and returns its result.
fn call(client: &mut Process, method: &str, params: Value) -> Value {
    let id = format!("test-{method}");
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    client.write(format!("{request}\n").as_bytes());
    let stdout = client.until_stdout(&id);
    let line = stdout.lines().find(|line| line.contains(&id)).expect("the response");
    let response: Value = serde_json::from_str(line).expect("a whole line of JSON");
    assert!(response["error"].is_null(), "{response}");
    response["result"].clone()
}
