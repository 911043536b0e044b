//! The README's first session works as it is written, and the manual's links lead somewhere.

use std::fs;

use agentd_tests::{World, binaries, model::answer, repository};

/// The second shell block under "A first session", less the line that chooses a project.
fn first_session() -> String {
    let readme = fs::read_to_string(repository().join("README.md")).expect("read the README");
    let (_, section) = readme.split_once("## A first session").expect("the section");
    let block = section.split("```sh\n").nth(2).expect("a block after the one that installs");
    let lines = block.lines().take_while(|line| *line != "```");
    let kept = lines.filter(|line| !line.starts_with("cd "));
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

/// What a link to a heading has after its `#`.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
}

#[test]
fn every_page_is_linked_from_the_readme_and_every_link_has_its_target() {
    let root = repository();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> = docs.filter(|path| path.extension() == Some("md".as_ref())).collect();
    let readme = fs::read_to_string(root.join("README.md")).unwrap();
    for page in &pages {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "the README lacks {link}");
    }
    pages.extend(["README.md", "CONTRIBUTING.md", "examples/README.md"].map(|it| root.join(it)));
    for page in &pages {
        let text = fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (path, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            assert!(target.exists(), "{page:?} links to the missing {link}");
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|it| anchor(it) == heading), "{page:?}: no heading {link}");
            }
        }
    }
}
