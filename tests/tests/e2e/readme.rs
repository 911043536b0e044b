//! The README's first session and the manual's walk-through work as they are written.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use agentd_tests::{World, binaries, model::answer, repository};

use crate::{run_options::git_server::TOKEN, work::Hosted};

/// Returns the contents of each shell block in a Markdown file of the repository.
fn shell_blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join(page)).expect("read the page");
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.map(str::to_owned).collect()
}

/// Runs a script as a user who has just installed agentd and has this home. Returns its stdout.
fn run_as_new_user(world: &World, home: &Path, script: &str) -> String {
    world.agent.write_settings(home, world.model.address()).expect("configure pi");
    symlink(binaries().join("agentd"), world.bin.join("agentd")).expect("link agentd");
    // The state goes to its default place in the home. The link lets the world end that daemon.
    symlink(home.join(".local/state"), home.with_file_name("xdg")).expect("link the state");
    let shell = world.program("sh").env("HOME", home).without_env("XDG_STATE_HOME");
    shell.arg("-ec").arg(script).output().succeeds().text()
}

/// Asserts that these lines were printed in this order, each as often as it is listed.
#[track_caller]
fn assert_lines(printed: &str, expected: &[String]) {
    let found: Vec<_> =
        printed.lines().filter(|line| expected.iter().any(|wanted| wanted == line)).collect();
    assert_eq!(found, expected, "{printed}");
}

#[test]
fn the_first_session_works_for_a_new_user() {
    let world = World::new();
    let home = world.directory("new-home");
    world.write("Makefile", "test:\n\t@echo the tests pass\n");
    // The first block installs. The second chooses a project, which here is the world's workspace.
    let block = &shell_blocks("README.md")[1];
    let script: Vec<_> = block.lines().filter(|line| !line.starts_with("cd ")).collect();

    let printed = run_as_new_user(&world, &home, &script.join("\n"));
    let expected = [
        answer("Summarise this repository", 0),
        "the tests pass".into(),
        answer("Fix the failing test", 0),
        answer("Now commit it", 1),
    ];
    assert_lines(&printed, &expected);
    assert!(home.join(".local/state/agentd/store").is_dir());
}

#[test]
fn the_walk_through_works_for_a_new_user() {
    let world = World::new();
    let home = world.directory("new-home");
    // The scripted model changes files only when it is given the command.
    let script = shell_blocks("docs/start/first-session.md")
        .concat()
        .replace("Add a line about cats to notes.md", "run: echo Cats purr. >> notes.md")
        .replace("Delete notes.md", "run: rm notes.md");

    let printed = run_as_new_user(&world, &home, &script);
    let expected = [
        answer("Summarise notes.md", 0),
        "# Notes".into(),
        "It failed".into(),
        // The wake restores the conversation and the file.
        answer("What did I ask you before?", 1),
        "# Notes".into(),
        "Cats purr.".into(),
        // The rollback restores the file that the agent deleted.
        "removed   notes.md".into(),
        "# Notes".into(),
        "Cats purr.".into(),
    ];
    assert_lines(&printed, &expected);
    assert_eq!(world.read("hello/project/notes.md"), "# Notes\nCats purr.\n");
}

#[test]
fn the_guide_goes_from_a_repository_to_a_pushed_branch() {
    let world = World::new();
    world.write(
        "Makefile",
        "setup:\n\ttouch ready\ntest:\n\t@test -e ready && echo the tests pass\n",
    );
    world.shell("echo ready >.gitignore; git add .; git commit -qm More");
    let hosted = Hosted::new(&world);
    let script = shell_blocks("docs/guides/repository-to-branch.md")
        .concat()
        .replace("team/app", &format!("{}/private/project", hosted.url))
        .replace("AGENTD_GIT_TOKEN=...", &format!("AGENTD_GIT_TOKEN={TOKEN}"))
        .replace("Fix the failing test", "run: echo fixed >fix")
        .replace("Add a test for that", "run: echo tested >test");

    let printed = run_as_new_user(&world, &world.directory("new-home"), &script);
    assert_lines(&printed, &["the tests pass".into(), "+fixed".into()]);
    let log =
        format!("git -C {} log --name-only --format=%an main..fix-login", hosted.bare.display());
    assert_eq!(world.shell(&log), "Review Bot\n\ntest\nReview Bot\n\nfix\n");
}
