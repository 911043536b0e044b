//! Agents given by `--prompt`, `--file` and `--name`.

use agentd_tests::{Daemon, World, model};

use super::assert_prompted;

const REVIEWER: &str = "\u{feff}---\r\nname: reviewer\r\ndescription: Reads code\r\n\
    model: understudy\r\ntools: read\r\nmode: print\r\nprofile: pi\r\n---\r\nReview the code.\r\n";

fn with_agents(world: &World) -> Daemon {
    let directory = world.directory("agents");
    world.write(directory.join("reviewer/agent.md"), REVIEWER);
    let support = "---\nmode: rpc\nrequire_user: true\n---\nHelp the customer.\n";
    world.write(directory.join("support.md"), support);
    world.daemon_with(|serve| serve.arg("--agents-dir").arg(directory))
}

#[test]
fn a_prompt_is_a_definition() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p hello --prompt").arg("Speak in verse.").output().succeeds();
    assert_prompted(&world, "hello", "Speak in verse.");
}

#[test]
fn a_file_sets_the_model_the_tools_and_the_mode_unless_flags_do() {
    let world = World::new();
    let daemon = world.daemon();
    world.write("mine.md", REVIEWER);
    let run = daemon.agentd("run --file mine.md").output_from(b"piped");
    run.prints(model::answer("piped", 0) + "\n");
    assert_eq!(daemon.session(&run.reference()).call("inspect")["agent"], "reviewer");
    assert_prompted(&world, "piped", "Review the code.");
    let request = world.model.request_for("piped");
    assert_eq!((request.model.as_str(), request.tools), ("understudy", vec!["read".to_owned()]));

    daemon.agentd("run --file mine.md --rpc --model script").detach().ask("flags");
    assert_eq!(world.model.request_for("flags").model, "script");
}

#[test]
fn a_name_is_looked_up_on_the_client_before_the_daemon() {
    let world = World::new();
    let daemon = with_agents(&world);
    daemon.agentd("run --name reviewer theirs").output().succeeds();
    assert_prompted(&world, "theirs", "Review the code.");

    world.write(".agentd/agents/reviewer.md", "Review it my way.");
    daemon.agentd("run --name reviewer -p mine").output().succeeds();
    assert_prompted(&world, "mine", "Review it my way.");

    let unknown = daemon.agentd("run --name nobody --mode json hello").output();
    unknown.is_refused_with(1, "AGENT_NOT_FOUND").mentions("reviewer").mentions("support");
}

#[test]
fn a_definition_may_require_a_user() {
    let world = World::new();
    let daemon = with_agents(&world);
    daemon.agentd("run --name support --json").output().is_refused_with(1, "USER_REQUIRED");
    daemon.agentd("run --name support --user ada").detach().ask("hello");
    assert_prompted(&world, "hello", "Help the customer.");
}

#[test]
fn stdin_follows_the_definitions_mode() {
    let world = World::new();
    let daemon = with_agents(&world);
    daemon.agentd("run --name reviewer --detach").output().is_refused(1).mentions("no task");
    assert!(daemon.sessions().is_empty());

    // An rpc agent ends only when the end of stdin is passed on to it.
    let run = daemon.agentd("run --name support --user ada hello").output();
    assert!(run.json_lines().iter().any(|event| event["type"] == "agent_settled"), "{run}");
}

#[test]
fn each_definition_that_cannot_be_used_is_listed_with_its_problem() {
    let world = World::new();
    world.write(".agentd/agents/good.md", "---\nmodel: script\n---\nHi");
    world.write(".agentd/agents/late.md", "<!-- mine -->\n---\nmodel: script\n---\nHi");
    world.write(".agentd/agents/wide/agent.md", b"\xff\xfeH\0i\0");
    let listed = world.daemon().agentd("agent list --json").output().json();
    let problem = |index: usize| listed[index]["problem"].as_str().unwrap_or_default();
    assert_eq!(problem(0), "");
    assert!(problem(1).contains("text before its opening ---"), "{listed}");
    assert!(problem(2).contains("not UTF-8"), "{listed}");
}
