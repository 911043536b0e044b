//! A container can use content that its session shares with a template or a parent, but cannot change it.

use agentd_tests::Engine;

use super::user::User;

on_both_engines!(a_template_and_a_fork_start_in_containers);

fn a_template_and_a_fork_start_in_containers(engine: Engine) {
    let user = User::new(engine);
    let world = &user.world;
    let create = world.agentd("template create web --repository").arg(&world.workspace);
    create.arg("--setup").arg("echo installed >bulk").output().succeeds();
    let parent = user.run("--mode rpc --template web -- cat").detach();
    parent.call("hibernate");
    user.until_no_container(&parent.reference);
    world.agentd("template delete web").output().succeeds();

    let fork = parent.call("fork")["ref"].as_str().expect("a reference").to_owned();
    parent.call("destroy");
    world.agentd("exec").arg(&fork).words("-- cat bulk").output().prints("installed\n");
    let container = user.containers(&fork).remove(0);
    let can_write = |layer: &str| {
        let touch = format!("exec {container} touch /agentd/store/layers/{layer}/probe");
        engine.command(world, &touch).output().is_success()
    };
    assert!(can_write(&fork) && !can_write(&parent.reference));
    world.agentd("session hibernate").arg(&fork).output().succeeds();
    world.agentd("session verify").arg(&fork).output().succeeds();
}
