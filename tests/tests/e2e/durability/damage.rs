//! A damaged store is reported by name, and nothing is restored from it.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_tests::{SeededRng, Session, TreeSnapshot, World};

use super::shell;

const PACK: &[u8] = b"AGNTDP";
const MANIFEST: &[u8] = b"AGNTDM";

#[derive(Clone, Copy)]
enum Damage {
    FlippedBit,
    Short,
    Missing,
}

impl Damage {
    fn apply_to(self, object: &Path) {
        let mut bytes = fs::read(object).expect("read the object");
        let middle = bytes.len() / 2;
        match self {
            Self::FlippedBit => bytes[middle] ^= 1,
            Self::Short => bytes.truncate(middle),
            Self::Missing => return fs::remove_file(object).expect("delete the object"),
        }
        fs::write(object, bytes).expect("write the object");
    }
}

fn objects(world: &World, session: &Session) -> Vec<PathBuf> {
    let folder = fs::read_dir(world.store.join(&session.reference).join("data"));
    folder.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn largest(world: &World, session: &Session, magic: &[u8]) -> PathBuf {
    let read = |path: &PathBuf| fs::read(path).expect("read an object");
    let found = objects(world, session).into_iter().filter(|path| read(path).starts_with(magic));
    found.max_by_key(|path| read(path).len()).expect("the store has such an object")
}

fn assert_each_damage_is_reported(magic: &[u8]) {
    let world = World::new();
    let daemon = world.daemon();
    for damage in [Damage::FlippedBit, Damage::Short, Damage::Missing] {
        world.write("noise", SeededRng::new(1).bytes(500_000));
        let session = shell::start(&daemon, "");
        session.call("hibernate");
        session.call("verify");
        let object = largest(&world, &session, magic);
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
        assert_eq!(objects(&world, &session), [""; 0].map(PathBuf::from));
        assert!(daemon.sessions().is_empty());
    }
}

#[test]
fn a_damaged_pack_is_named_and_leaves_the_workspace_as_it_was() {
    assert_each_damage_is_reported(PACK);
}

#[test]
fn a_damaged_manifest_is_named_and_leaves_the_workspace_as_it_was() {
    assert_each_damage_is_reported(MANIFEST);
}
