//! Garbage collection deletes nothing that a checkpoint or a fork needs.

use std::thread;

use agentd_tests::{SeededRng, Session, TreeSnapshot, World};

use super::shell::{self, checkpoints, files_of, id_of};

const FILE_BYTES: usize = 300_000;

/// The reference of a fork, unless its checkpoint was collected first.
fn fork(source: &Session) -> Option<String> {
    let output = source.command("fork --json").output();
    Some(output.json()["ref"].as_str().expect("a reference").to_owned())
}

#[test]
fn forks_are_whole_although_their_source_is_collected_under_them() {
    let world = World::new();
    let owner = world.daemon_with(|serve| serve.words("--keep-checkpoints 1"));
    let other = world.daemon();
    let session = shell::start(&owner, "");
    let mut rng = SeededRng::new(1);
    let mut advance = |options: &str| {
        // The file is renamed into place, so that a fork which takes its own checkpoint sees a
        // whole version.
        world.write("../next", rng.bytes(FILE_BYTES));
        world.shell("cd ..; sha256sum < next | cat - next > sealed; mv sealed workspace/data");
        id_of(&session.call(&format!("checkpoint {options}")))
    };
    let labelled = advance("--label first");
    let first = TreeSnapshot::of(&world.workspace);

    let forks: Vec<_> = thread::scope(|scope| {
        let forkers = [&owner, &other].map(|daemon| {
            let source = session.on(daemon);
            scope.spawn(move || [(); 5].map(|()| fork(&source)))
        });
        while forkers.iter().any(|forker| !forker.is_finished()) {
            advance("");
        }
        forkers.into_iter().flat_map(|forker| forker.join().unwrap()).flatten().collect()
    });
    assert!(!forks.is_empty());

    let newest = advance("");
    assert_eq!(checkpoints(&session)[1..], [labelled.as_str(), &newest]);
    assert_eq!(files_of(&world, &owner, &session, &labelled), first);
    files_of(&world, &owner, &session, &newest).assert_is_at(&world.workspace);
    session.call("destroy");
    for fork in forks {
        let fork = other.session(&fork);
        fork.call("verify");
        shell::run(&fork, r#"[ "$(head -1 data)" = "$(tail -n +2 data | sha256sum)" ]"#);
    }
}
