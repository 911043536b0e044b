//! The README's first session works as it is written.

use std::fs;

use agentd_tests::{World, binaries, model::answer, repository};

/// The shell block under "A first session", less the lines that install and choose a project.
fn first_session() -> String {
    let readme = fs::read_to_string(repository().join("README.md")).expect("read the README");
    let (_, section) = readme.split_once("## A first session").expect("the section");
    let (_, block) = section.split_once("```sh\n").expect("its block");
    let lines = block.lines().take_while(|line| *line != "```");
    let kept = lines.filter(|line| !line.starts_with("cargo install ") && !line.starts_with("cd "));
    kept.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_first_session_works_for_a_new_user() {
    let world = World::new();
    let home = world.directory("new-home");
    world.model.configure_pi(&home).unwrap();
    std::os::unix::fs::symlink(binaries().join("agentd"), world.bin.join("agentd")).unwrap();
    world.write("Makefile", "test:\n\t@echo the tests pass\n");
    // The state goes to its default place in the home. The link lets the world end that daemon.
    let state = home.join(".local/state");
    std::os::unix::fs::symlink(&state, home.with_file_name("xdg")).unwrap();
    let shell = world.program("sh").env("HOME", &home).without_env("XDG_STATE_HOME");

    let expected = [
        answer("Summarise this repository", 0),
        "the tests pass".into(),
        answer("Fix the failing test", 0),
        answer("Now commit it", 1),
    ];
    let printed = shell.arg("-ec").arg(first_session()).output().succeeds().text();
    let answers: Vec<_> =
        printed.lines().filter(|line| expected.iter().any(|it| it == line)).collect();
    assert_eq!(answers, expected, "{printed}");
    assert!(state.join("agentd/store").is_dir());
}
