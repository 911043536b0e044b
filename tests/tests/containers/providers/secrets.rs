//! A container gets only the secrets and files that it needs, and the engine can show none of them.

use agentd_tests::{Engine, World};

use super::user::User;

on_both_engines!(secrets_reach_the_session_and_not_the_engine);

fn secrets_reach_the_session_and_not_the_engine(engine: Engine) {
    let user = User::in_world(World::on_s3(), engine);
    let world = &user.world;
    let key = "the-key-of-the-store-0123456789abcdef";
    let key_file = world.home.join("key");
    world.write(&key_file, key);
    world.write(world.home.join(".config/agentd/env/prod.env"), "NAMED=named-secret\n");
    world.write(world.home.join(".config/agentd/env/other.env"), "OTHER=other-secret\n");
    let run = user.run("--mode rpc --env prod --pass-env PASSED -- cat");
    let with_secrets = |command: agentd_tests::Invocation| {
        let command = command.env("AGENTD_KEY_FILE", &key_file).env("PASSED", "passed-secret");
        command.env("ANTHROPIC_API_KEY", "ambient-secret")
    };
    let session = with_secrets(run).detach();
    session.call("hibernate --force");
    user.until_no_container(&session.reference);
    let echo = with_secrets(user.session_command("exec", &session, "")).sh("echo $NAMED $PASSED");
    echo.output().prints("named-secret passed-secret\n");

    let directory = user.state_dir().join("sandboxes").join(&session.reference);
    let token = world.read(directory.join("token"));
    let variables = world.minio().variables();
    let (_, s3_secret) =
        variables.iter().find(|(name, _)| name == "AWS_SECRET_ACCESS_KEY").expect("a key");
    let described = user.inspect(&session).to_string();
    assert!(described.contains(&session.reference));
    for secret in ["named-secret", "passed-secret", "ambient-secret", key, s3_secret, &token] {
        assert!(!described.contains(secret), "{secret} is in {described}");
    }
    let is_on_disk = |text: &str| {
        world.program("grep").arg("-rqF").arg(text).arg(&directory).output().is_success()
    };
    assert!(is_on_disk(&token) && !is_on_disk(s3_secret) && !is_on_disk(key));
    let container = user.container(&session);
    let environments = user.engine_output(&format!("exec {container} grep -rh = /agentd/env"));
    assert_eq!(environments, "NAMED=named-secret\n");
    assert_eq!(user.engine_output(&format!("exec {container} cat /agentd/key")), key);
    with_secrets(user.session_command("exec", &session, "-- cat /agentd/key")).output().exits(1);
}

#[test]
fn a_container_has_only_its_own_part_of_a_directory_store() {
    let user = User::new(Engine::Docker);
    user.world.agentd("run -p -- true").output().succeeds();
    let output = user.run("-p --no-sandbox -- find /agentd/store -maxdepth 2 -name hs1_*").output();
    let own = output.reference();
    let mut found: Vec<_> = output.text().lines().map(str::to_owned).collect();
    found.sort();
    assert_eq!(found, [format!("/agentd/store/{own}"), format!("/agentd/store/layers/{own}")]);
    assert_eq!(user.references_in("store").len(), 2);
}
