//! A session that the first release ran in Docker wakes in Docker today.
//! `tests/fixtures/format-1` describes it.

use std::fs;

use agentd_tests::{Engine, World, repository};
use serde_json::{Value, json};

#[test]
fn a_stored_container_session_wakes_with_its_provider_and_its_preset() {
    let world = World::new();
    let fixture = repository().join("tests/fixtures/format-1/features");
    let released = fs::read_to_string(fixture.join("printed/container.inspect.json")).unwrap();
    let released: Value = released.parse().unwrap();
    let reference = released["ref"].as_str().unwrap();
    let store = world.directory("store");
    let copy = world.program("cp").arg("-r").arg(fixture.join("store").join(reference));
    copy.arg(&store).output().succeeds();

    // Only the session's own preset has an image that exists.
    let image = Engine::Docker.image();
    let profiles = fixture.join("profiles");
    let config = format!(
        "store = {store:?}\nprofiles_dir = {profiles:?}\n\
         [presets.small]\nimage = '{image}'\nnetwork = 'host'\n"
    );
    world.write(world.home.join(".config/agentd/config.toml"), config);
    let containers = Engine::Docker.containers(&format!("label=agentd.session={reference}"));
    let session = |verb: &str| world.agentd("session").arg(verb).arg(reference).arg("--json");

    let reply = session("send").words("--wait recall").output().json();
    assert_eq!(reply["answer"], "hello\nrun: echo $REVIEWER | tee made-by-pi");
    // The workspace is at the same path in every container, so the profile's `resume.args` apply.
    let request = world.model.request_for("recall");
    assert!(request.system_prompt.contains("Resumed after the tool bash."), "{request:?}");
    assert_eq!(containers.ids().len(), 1);
    let sandbox = &session("inspect").output().json()["sandbox"];
    assert_eq!(*sandbox, json!({ "provider": "docker", "preset": "small" }));
    let exec = world.agentd("exec").arg(reference).sh("pwd; cat made-by-pi");
    exec.output().prints("/workspace/repo\nset-by-the-profile\n");
    session("destroy").output().succeeds();
}
