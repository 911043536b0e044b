//! The run options. Each one reaches the model, or is refused.

use agentd_tests::model::Request;
use agentd_tests::{Agent, Daemon, World};

use crate::fixture::{assert_contains, run};
use crate::support_table::supports;

for_each_agent!(the_model_and_its_prompt_can_be_chosen, the_tools_can_be_chosen);

/// Runs a task with those of `options` that the agent supports, and checks that the others are refused.
/// Each option is its row of the table, and its value. Returns what the model was sent.
fn request_with(world: &World, daemon: &Daemon, options: &[(&str, &str)]) -> Option<Request> {
    let mut flags = String::new();
    for (row, value) in options {
        let flag = row.trim_matches('`');
        if supports(world, row) {
            flags += &format!(" {flag} {value}");
        } else {
            run(world, daemon, &format!("-p hello {flag} {value}"))
                .output()
                .is_refused(1)
                .mentions(flag);
        }
    }
    if flags.is_empty() {
        return None;
    }
    run(world, daemon, &format!("-p hello {flags}")).output().succeeds();
    world.model.requests().pop()
}

fn the_model_and_its_prompt_can_be_chosen(world: &World) {
    let model = match world.agent {
        Agent::Claude => "claude-opus-4-6",
        Agent::Codex | Agent::Gemini | Agent::Pi => "understudy",
        Agent::OpenCode => "scripted/understudy",
    };
    let options = [
        ("`--model`", model),
        ("`--provider`", "scripted"),
        ("`--thinking`", "low"),
        ("`--system-prompt`", "Be-a-pirate."),
        ("`--append-system-prompt`", "Count-the-gold."),
    ];
    let request = request_with(world, &world.daemon(), &options).expect("a request");
    assert!(model.ends_with(&request.model), "{}", request.model);
    assert_contains(&request.system_prompt, "Be-a-pirate.");
    assert_eq!(
        request.system_prompt.contains("Count-the-gold."),
        supports(world, "`--append-system-prompt`")
    );
    assert_eq!(request.body.contains("effort\":\"low\""), supports(world, "`--thinking`"));
}

fn the_tools_can_be_chosen(world: &World) {
    let daemon = world.daemon();
    let (read, shell) =
        if world.agent == Agent::Claude { ("Read", "Bash") } else { ("read", "bash") };
    let tools_with =
        |row, value| request_with(world, &daemon, &[(row, value)]).map(|request| request.tools);
    if let Some(tools) = tools_with("`--tools`", read) {
        assert!(tools.contains(&read.into()) && !tools.contains(&shell.into()), "{tools:?}");
    }
    if let Some(tools) = tools_with("`--exclude-tools`", shell) {
        assert!(tools.contains(&read.into()) && !tools.contains(&shell.into()), "{tools:?}");
    }
    if let Some(tools) = tools_with("`--no-tools`", "") {
        assert!(tools.is_empty(), "{tools:?}");
    }
}
