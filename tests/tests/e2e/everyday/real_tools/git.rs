//! Git with what projects add to it.

use agentd_tests::{World, serve_files, toolchains};

use super::{Steps, compare, world};

fn world_with_identity() -> World {
    let world = world();
    world.shell(
        "git config --global user.name 'A User'; git config --global user.email user@example.com",
    );
    world
}

#[test]
fn git_with_lfs_and_a_worktree() {
    let world = world_with_identity();
    world.shell("git lfs install; git lfs track '*.bin'; echo linked >.gitignore");
    let steps = Steps {
        install: "echo large >a.bin; git add a.bin; git commit -qm 'Add it'; git worktree add -q linked",
        check: "git cat-file -p HEAD:a.bin | head -1; cd linked; rm a.bin; git checkout -q a.bin; cat a.bin
                git commit -q --allow-empty -m Linked; git log -1 --format='%s %an'; git status -s",
        expected: "version https://git-lfs.github.com/spec/v1\nlarge\nLinked A User\n",
    };
    compare(&world, steps);
}

#[test]
fn git_with_a_submodule() {
    let world = world_with_identity();
    let url = serve_files(world.directory("server"));
    world.shell(&format!(
        "git clone -q --bare . ../server/library; git -C ../server/library update-server-info
         git submodule -q add {url}/library"
    ));
    let steps = Steps {
        install: "git submodule update --init",
        check: "git -C library log --format=%s; git submodule status | cut -c1; git status -s",
        expected: "Start the project\n \n",
    };
    compare(&world, steps);
}

#[test]
fn husky_runs_its_hook() {
    let world = world_with_identity();
    let url = serve_files(world.directory("server"));
    world.shell(&format!(
        "tar czf ../server/husky.tgz -C {:?}/npm/node_modules husky",
        toolchains()
    ));
    let manifest = serde_json::json!({"scripts": {"prepare": "husky"}, "devDependencies": {"husky": format!("{url}/husky.tgz")}});
    world.write("package.json", manifest.to_string());
    world.write(
        world.home.join(".npmrc"),
        format!("registry={url}\naudit=false\nupdate-notifier=false\n"),
    );
    world.write(".husky/pre-commit", "echo the hook ran; exit 1\n");
    let steps = Steps {
        install: "npm install",
        check: "git commit --allow-empty -m Refused 2>&1 | head -1",
        expected: "the hook ran\n",
    };
    compare(&world, steps);
}
