//! The Dockerfile's compilation. It builds every crate again, so only `scripts/test --test dockerfile`
//! runs it. The tests in `containers` build the other stages.

use std::process;

use agentd_tests::{Engine, World, repository};

#[test]
fn the_dockerfile_compiles_binaries_that_run_in_an_empty_image() {
    let world = World::new();
    let docker = Engine::Docker;
    let [whole, binaries, bare] = ["whole", "binaries", "bare"]
        .map(|name| format!("localhost/agentd-test-{name}:{}", process::id()));
    let rust = docker.stand_in("rust").map(|image| format!("--build-arg=RUST_IMAGE={image}"));
    let common = rust.as_deref().into_iter().chain(["--build-arg=PROFILE=dev"]);
    for rest in [&["--tag", &whole][..], &["--tag", &binaries, "--target=binaries"]] {
        docker.build(repository(), &common.clone().chain(rest.iter().copied()).collect::<Vec<_>>());
    }
    let empty = world.directory("empty");
    let dockerfile = format!("FROM scratch\nCOPY --from={binaries} / /bin/\n");
    world.write(empty.join("Dockerfile"), dockerfile);
    docker.command(&world, "build --tag").arg(&bare).arg(&empty).output().succeeds();

    // That image has no loader and no library, so only a static program can start in it.
    let run = |image: &str| {
        docker.command(&world, "run --rm --network none --tmpfs /tmp --tmpfs /w -w /w").words(image)
    };
    let version = world.agentd("--version").output().succeeds().text();
    run(&bare).words("/bin/sandbox-exec -- /bin/agentd --version").output().prints(&version);
    // A daemon, a supervisor and a confined session, from the static binary.
    let session = "run -p --state-dir /tmp/state -- agentd --version";
    run(&bare).arg("/bin/agentd").words(session).output().prints(&version);
    run(&whole).words(session).output().prints(&version);
    docker.command(&world, "rmi").arg(whole).arg(binaries).arg(bare).output().succeeds();
}
