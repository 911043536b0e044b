//! The model, its tools and what is stored.

use std::fs;

use agentd_tests::World;

use super::{assert_no_file_holds, configured};

#[test]
fn the_model_and_the_tools_reach_the_agent() {
    let world = World::new();
    let daemon = world.daemon();
    let run = |options: &str, task: &str| {
        daemon.agentd("run -p").arg(task).words(options).output().succeeds();
        world.model.request_for(task)
    };
    let chosen = run("--provider scripted --model understudy --thinking off --tools read", "one");
    assert_eq!((chosen.model.as_str(), chosen.tools), ("understudy", vec!["read".to_owned()]));

    let fewer = run("--exclude-tools bash", "two");
    assert_eq!(fewer.model, "script");
    assert!(fewer.tools.contains(&"read".into()) && !fewer.tools.contains(&"bash".into()));
    assert!(run("--no-tools", "three").tools.is_empty());
}

#[test]
fn an_option_that_cannot_be_honoured_is_refused_by_name() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p hello --prime").output().is_refused(1).mentions("prime");
    daemon.agentd("run -p --model m -- true").output().is_refused(1).mentions("model");
    daemon.agentd("run -p @README.md").output().is_refused(1).mentions("--attach");
    world.write("NOTES", "A file whose name could be a slug.");
    daemon.agentd("run -p @NOTES").output().is_refused(1).mentions("--attach");
    assert!(daemon.sessions().is_empty());
}

#[test]
fn the_configuration_limits_the_models_and_has_a_default() {
    let world = World::new();
    let daemon =
        configured(&world, "models = ['script', 'understudy']\ndefault_model = 'understudy'\n");
    let refused = daemon.agentd("run -p hello --model other").output();
    refused.is_refused(1).mentions("other").mentions("script").mentions("understudy");
    assert!(daemon.sessions().is_empty());

    daemon.agentd("run -p default").output().succeeds();
    assert_eq!(world.model.request_for("default").model, "understudy");
    daemon.agentd("run -p chosen --model script").output().succeeds();
    assert_eq!(world.model.request_for("chosen").model, "script");
}

#[test]
fn a_run_with_no_provider_is_refused_before_it_starts() {
    let world = World::new();
    fs::remove_file(world.home.join(".pi/agent/models.json")).unwrap();
    let daemon = world.daemon();
    daemon.agentd("run --mode json hello").output().is_refused_with(1, "NO_PROVIDER_CONFIGURED");
    assert!(daemon.sessions().is_empty());
    daemon.agentd("run -p -- echo needs none").output().prints("needs none\n");
}

#[test]
fn a_key_that_is_only_for_models_reaches_pi_and_a_wider_one_does_not() {
    let world = World::new();
    let keys = ["OPENCODE_API_KEY", "COPILOT_GITHUB_TOKEN", "XIAOMI_API_KEY", "HF_TOKEN"];
    let daemon =
        world.daemon_with(|serve| keys.iter().fold(serve, |serve, key| serve.env(key, "set")));
    let task = format!("run: echo keys:${}:", keys.join(":$"));
    let run = daemon.agentd("run -p").arg(&task).output();
    assert!(run.succeeds().text().contains("keys:set:set:set::"), "{run}");
}

#[test]
fn no_session_stores_nothing() {
    let world = World::new();
    let daemon = world.daemon();
    let stored = || world.program("find").arg(&world.store).words("-type f").output().text();
    let before = stored();
    let run = daemon.agentd("run --no-session -p").arg("run: echo fleeting").output();
    assert!(run.succeeds().text().contains("fleeting"), "{run}");
    daemon.agentd("run --no-session -p -- echo quick").output().prints("quick\n");

    let session = daemon.agentd("run --no-session --rpc first").detach();
    assert_eq!(session.ask("recall"), "first");
    session.command("checkpoint").output().is_refused(1);
    assert_eq!(stored(), before);
    assert_no_file_holds(&world, &world.store, &session.reference);
}
