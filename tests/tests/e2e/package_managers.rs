//! Real package managers under the default policy, with a made-up home and local packages.

use std::fs;
use std::path::Path;

use agentd_tests::{Invocation, TreeSnapshot, World, repository, serve_files};

use crate::ordinary_work::{in_each_launcher, in_each_tier};

/// Makes the workspace a crate with one dependency, in a registry that the user's settings name.
pub(crate) fn cargo_project(world: &World) {
    let toolchain = Path::new(env!("CARGO")).parent().expect("cargo is in a directory");
    let address = serve_files(world.directory("registry"));
    world.write("../dep-1.0.0/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'\n");
    world.write("../dep-1.0.0/src/lib.rs", "pub const WORD: &str = \"built\";\n");
    let sum = world.shell(&format!(
        "ln -s {toolchain:?}/cargo {toolchain:?}/rustc ../bin
         cd ..; tar czf registry/dep dep-1.0.0; sha256sum < registry/dep"
    ));
    let entry = serde_json::json!({
        "name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]
    });
    world.write("../registry/3/d/dep", entry.to_string());
    world.write("../registry/config.json", format!(r#"{{"dl": "{address}/{{crate}}"}}"#));
    let settings = format!("[registries.local]\nindex = 'sparse+{address}/'\n");
    world.write(world.home.join(".cargo/config.toml"), settings);
    world.write(world.home.join(".cargo/credentials.toml"), "[registry]\ntoken = 'secret'\n");
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n\
                    [dependencies]\ndep = { version = '1', registry = 'local' }\n";
    world.write("Cargo.toml", manifest);
    world.write("src/main.rs", "fn main() { println!(\"{}\", dep::WORD); }\n");
}

fn make_cargo_cache(world: &World) {
    world.shell("cd ~/.cargo; mkdir registry; touch .package-cache .package-cache-mutate");
}

#[test]
fn cargo_builds_with_a_dependency_and_downloads_into_the_users_cache() {
    in_each_launcher(|world, run| {
        cargo_project(world);
        make_cargo_cache(world);
        let names = world.shell("ls -A ~ ~/.cargo");
        run.sh("cargo run -q").output().prints("built\n");
        assert_eq!(world.shell("ls -A ~ ~/.cargo"), names);
        world.shell("cargo fetch --offline");
    });
}

#[test]
fn cargo_does_not_build_again_what_the_user_has_built() {
    in_each_tier(|world, run| {
        cargo_project(world);
        world.shell("cargo build");
        run.sh("cargo build -v --offline").output().succeeds().mentions("Fresh dep");
    });
}

#[test]
fn cargo_waits_for_the_users_lock() {
    in_each_launcher(|world, run| {
        cargo_project(world);
        make_cargo_cache(world);
        let lock = fs::File::open(world.home.join(".cargo/.package-cache")).unwrap();
        lock.lock().unwrap();
        let fetch = run.sh("cargo fetch 2>&1").spawn();
        fetch.until_stdout("waiting for file lock");
        lock.unlock().unwrap();
        fetch.finish().succeeds();
    });
}

#[test]
fn cargo_fetches_from_git_although_the_user_never_has() {
    in_each_tier(|world, run| {
        cargo_project(world);
        make_cargo_cache(world);
        world.shell(
            r#"cp -r ../dep-1.0.0 dep; git -C dep init -q; git -C dep add .; git -C dep commit -qm dep
               sed -i "s|^dep = .*|dep = { git = 'file://$PWD/dep' }|" Cargo.toml"#,
        );
        run.sh("cargo run -q").output().prints("built\n");
        assert!(!world.home.join(".cargo/git").exists());
    });
}

/// Runs a script that downloads, in each case in which `cache` must not be used.
fn assert_falls_back(world: &World, run: &Invocation, script: &str, make_cache: impl Fn(&World)) {
    let assert_untouched = |flags| {
        let home = TreeSnapshot::of(&world.home);
        run.clone().words(flags).sh(script).output().succeeds();
        home.assert_is_at(&world.home);
    };
    assert_untouched("");
    make_cache(world);
    assert_untouched("--no-caches");
    world.shell("chmod -R a-w ~");
    assert_untouched("");
    world.shell("chmod -R u+w ~");
}

#[test]
fn a_cache_that_is_missing_unwanted_or_read_only_gives_way_to_a_private_one() {
    in_each_tier(|world, run| {
        cargo_project(world);
        assert_falls_back(world, &run, "cargo fetch", make_cargo_cache);
        npm_project(world);
        assert_falls_back(world, &run, "npm ci", |world| drop(world.shell("mkdir ~/.npm")));
    });
}

#[test]
fn a_session_finds_the_cache_of_the_machine_on_which_it_wakes() {
    let world = World::new();
    cargo_project(&world);
    make_cargo_cache(&world);
    let first = world.daemon();
    let session = first.agentd("run --mode rpc").detach();
    session.ask("run: cargo fetch");
    session.hibernate();
    first.kill_and_delete_state();

    world.shell("mv ~/.cargo ../other-cargo; rm -r ../other-cargo/registry/*");
    let cargo_home = world.home.with_file_name("other-cargo");
    let second = world.daemon_with(|serve| serve.env("CARGO_HOME", &cargo_home));
    second.session(&session.reference).ask("run: cargo fetch");
    world.shell("ls ../other-cargo/registry/cache/*/dep-1.0.0.crate");
}

fn npm_project(world: &World) {
    let address = serve_files(world.directory("packages"));
    world.write("../package/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    world.write("../package/index.js", "module.exports = 'installed';\n");
    world.write("package.json", format!(r#"{{"dependencies": {{"dep": "{address}/dep.tgz"}}}}"#));
    world.write(".npmrc", format!("registry={address}\naudit=false\nupdate-notifier=false\n"));
    world.shell(
        "tar czf ../packages/dep.tgz -C .. package
         npm install --package-lock-only --cache ../other-cache",
    );
}

#[test]
fn npm_ci_installs_and_downloads_into_the_users_cache() {
    in_each_launcher(|world, run| {
        npm_project(world);
        world.shell("mkdir ~/.npm; echo '//example.com/:_authToken=secret' > ~/.npmrc");
        run.sh(r#"npm ci >&2 && node -p 'require("dep")'"#).output().prints("installed\n");
        world.shell("npm ci --offline");
    });
}

#[test]
fn pytest_runs_in_a_virtual_environment_and_pip_uses_the_users_cache() {
    in_each_tier(|world, run| {
        let wheels = repository().join(".tools/wheels");
        world.write("test_files.py", "def test_files(tmp_path):\n    (tmp_path / 'f').touch()\n");
        let cache = world.shell("mkdir -p ~/.cache/pip; echo ~/.cache/pip");
        let install = format!(
            "python3 -m venv .venv && .venv/bin/pip install -q --no-index -f {wheels:?} pytest
             .venv/bin/pip cache dir"
        );
        run.clone().arg("--read").arg(&wheels).sh(install).output().prints(cache);
        let tested = run.words("-- .venv/bin/pytest").output();
        assert!(tested.succeeds().text().contains("1 passed"), "{tested}");
    });
}
