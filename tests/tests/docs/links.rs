//! Every page can be found, and every relative link leads to a file and a heading that exist.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_tests::repository;

use crate::markdown::{anchor, lines_outside_code};

/// Directories that hold build output or other people's files.
const SKIPPED_DIRECTORIES: [&str; 3] = ["target", "dist", "node_modules"];

fn markdown_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || SKIPPED_DIRECTORIES.contains(&name.as_str()) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            files.extend(markdown_files(&entry.path()));
        } else if name.ends_with(".md") {
            files.push(entry.path());
        }
    }
    files
}

fn relative_links(page: &Path) -> Vec<String> {
    let text = lines_outside_code(&fs::read_to_string(page).unwrap()).join("\n");
    let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    links.filter(|link| !link.contains("://")).map(str::to_owned).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, heading) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    if heading.is_empty() {
        return target.exists();
    }
    let text = fs::read_to_string(target).unwrap_or_default();
    lines_outside_code(&text).iter().any(|line| line.starts_with('#') && anchor(line) == heading)
}

fn broken_links(page: &Path) -> Vec<String> {
    relative_links(page).into_iter().filter(|link| !resolves(page, link)).collect()
}

#[test]
fn every_relative_link_has_its_target() {
    let mut broken = Vec::new();
    for page in markdown_files(repository()) {
        broken.extend(broken_links(&page).iter().map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("page.md");
    let text = "# A `heading`\n```sh\n# comment\n```\n\
        [1](#a-heading) [2](page.md#a-heading) [3](page.md#comment) [4](other.md)\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["page.md#comment", "other.md"]);
}

#[test]
fn every_page_is_linked_from_the_readme_and_the_index() {
    let docs = repository().join("docs");
    for list in [repository().join("README.md"), docs.join("README.md")] {
        let linked: Vec<_> =
            relative_links(&list).iter().map(|link| list.with_file_name(link)).collect();
        for page in markdown_files(&docs) {
            assert!(page == list || linked.contains(&page), "{list:?} has no link to {page:?}");
        }
    }
}
