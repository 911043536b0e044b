//! A damaged store is reported by name, and nothing is restored from it.

use std::path::PathBuf;

use agentd_tests::{SeededRng, Session, TreeSnapshot, World};

use super::objects::{self, Damage};
use super::shell;

fn assert_each_damage_is_reported(choose: fn(&World, &Session) -> PathBuf) {
    let world = World::new();
    let daemon = world.daemon();
    for damage in Damage::ALL {
        world.write("noise", SeededRng::new(1).bytes(500_000));
        let session = shell::start(&daemon, "");
        session.call("hibernate");
        session.call("verify");
        let object = choose(&world, &session);
        let name = object.file_name().and_then(|name| name.to_str()).expect("a plain name");
        damage.apply_to(&object);
        let is_refused = |words: &str| {
            let output = session.command(words).arg("--json").output();
            output.is_refused_with(1, "CHECKPOINT_CORRUPT").mentions(name);
        };
        is_refused("verify");

        world.write("noise", "the user's later work");
        let before = TreeSnapshot::of(&world.workspace);
        is_refused("restore --overwrite");
        before.assert_is_at(&world.workspace);

        shell::lose_workspace(&world);
        let empty = TreeSnapshot::of(&world.directory("workspace"));
        is_refused("send wake --wait");
        empty.assert_is_at(&world.workspace);
        daemon.until_no_children();

        session.call("destroy");
        assert_eq!(objects::in_folder(&world, &session, "data"), [""; 0].map(PathBuf::from));
        assert!(daemon.sessions().is_empty());
    }
}

#[test]
fn a_damaged_pack_is_named_and_leaves_the_workspace_as_it_was() {
    assert_each_damage_is_reported(objects::largest_pack);
}

#[test]
fn a_damaged_manifest_is_named_and_leaves_the_workspace_as_it_was() {
    assert_each_damage_is_reported(objects::current_manifest);
}
