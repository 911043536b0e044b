//! A user's own set-up of `pi`: extensions that ask questions, providers, and a profile with rules.

use agentd_tests::model::answer;
use agentd_tests::{Agent, World};
use serde_json::json;

const ASKING_EXTENSION: &str = r#"export default function (pi) {
  pi.on("tool_call", async (call, { ui }) => {
    const choice = await ui.select("Run it?", ["Block", "Allow"]);
    const colour = await ui.select("Which colour?", ["Red", "Green"]);
    const name = await ui.input("Your name?");
    return { block: true, reason: [choice, colour, name].join(" ") };
  });
}"#;

#[test]
fn each_kind_of_dialog_can_be_answered() {
    let world = World::new();
    world.write(world.home.join(".pi/agent/extensions/ask.js"), ASKING_EXTENSION);
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let mut events = session.events();
    session.send("run: true");
    let first = events.until("approval");
    assert_eq!([&first["kind"], &first["options"]], [&json!("select"), &json!(["Block", "Allow"])]);
    session.call("approve");
    events.until("approval");
    session.command("approve").output().is_refused(1).mentions("Green");
    session.call("approve --value green");
    assert_eq!(events.until("approval")["kind"], "input");
    session.call("approve --value Ada");
    assert_eq!(events.until("messageRetired")["answer"], "The tool printed: Allow Green Ada");
}

#[test]
fn a_provider_alone_gets_its_default_model() {
    let world = World::new();
    let path = world.home.join(".pi/agent/models.json");
    let mut models: serde_json::Value = serde_json::from_str(&world.read(&path)).unwrap();
    models["providers"]["second"] = models["providers"]["scripted"].clone();
    models["providers"]["second"]["models"] = json!([{"id": "only"}]);
    world.write(path, models.to_string());
    let daemon = world.daemon();
    daemon.agentd("run -p hello --provider second").output().succeeds();
    assert_eq!(world.model.request_for("hello").model, "only");
    daemon.agentd("run -p hello --provider third").output().exits(1).mentions("third");
}

#[test]
fn ollama_host_alone_gives_pi_a_model() {
    let world = World::new();
    std::fs::remove_dir_all(world.home.join(".pi")).unwrap();
    let daemon =
        world.daemon_with(|serve| serve.env("OLLAMA_HOST", world.model.address().to_string()));
    daemon.agentd("run -p hello").output().prints(answer("hello", 0) + "\n");
    assert_eq!(world.model.request_for("hello").model, "script");
}

#[test]
fn a_session_that_lacks_a_part_of_the_set_up_says_so() {
    let world = World::new();
    let skills = world.home.join(".pi/agent/skills");
    world.write(skills.join("fine/SKILL.md"), "");
    std::os::unix::fs::symlink("/nowhere", skills.join("broken")).unwrap();
    let daemon = world.daemon();
    daemon.agentd("run -p hello").output().succeeds().mentions("does not get").mentions("broken");
    assert_eq!(world.model.request_for("hello").key, Agent::KEY);
}

#[test]
fn a_profile_that_extends_pi_with_rules_still_holds_a_conversation() {
    let world = World::new();
    let profiles = world.directory("profiles");
    let rule = "rules.shout = { when = { '/type' = 'agent_start' }, emit.text = 'Here I go. ' }";
    world.write(profiles.join("mine.toml"), format!("extends = 'pi'\n{rule}"));
    let daemon = world.daemon_with(|serve| serve.arg("--profiles-dir").arg(&profiles));
    daemon.agentd("run -p --profile mine hello").output().prints(answer("hello", 0) + "\n");

    let session = daemon.agentd("run --mode rpc --profile mine --approve ask").detach();
    let mut events = session.events();
    session.send("run: touch denied");
    assert_eq!(events.until("text")["text"], "Here I go. ");
    events.until("approval");
    session.call("deny");
    assert_eq!(events.until("messageRetired")["outcome"], "done");
    assert!(!world.workspace.join("denied").exists());
    session.call("hibernate");
    assert_eq!(session.ask("again"), answer("again", 1));
}
