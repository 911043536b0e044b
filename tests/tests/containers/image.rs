//! The Dockerfile, and the daemon as a container's first process.

use agentd_tests::{Engine, World};

#[test]
fn the_image_has_its_tools_and_is_not_root() {
    let world = World::new();
    for engine in [Engine::Docker, Engine::Podman] {
        let run = engine.command(&world, "run --rm --network none --entrypoint sh");
        let script = "for it in agentd sandbox-exec git node pi; do $it --version >&2; done; id -u";
        run.arg(engine.image()).arg("-ec").arg(script).output().prints("10001\n");
    }
}
