//! Checks that imports point one way, between crates and inside each of them. It reads the
//! manifests and the source files, and builds nothing. `rules` has the order of the layers.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod imports;
mod modules;
mod rule_tests;
mod rules;
mod workspace;

use std::sync::LazyLock;

use self::workspace::Workspace;

static WORKSPACE: LazyLock<Workspace> =
    LazyLock::new(|| Workspace::read(agentd_tests::repository()));

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn no_crate_depends_on_a_crate_above_it() {
    assert_none(&rules::upward_dependencies(&WORKSPACE));
}

#[test]
fn no_layer_of_the_daemon_imports_a_layer_above_it() {
    assert_none(&rules::upward_imports(&WORKSPACE));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_none(&rules::import_circles(&WORKSPACE));
}

#[test]
fn each_type_has_its_methods_in_one_file() {
    assert_none(&rules::split_types(&WORKSPACE));
}

/// The other tests would pass wrongly if the daemon's files were not found.
#[test]
fn the_checks_see_the_imports_of_the_daemon() {
    let daemon = WORKSPACE.crates.iter().find(|member| member.directory == "agentd").unwrap();
    let mut imports = daemon.graph.imports.iter();
    assert!(imports.any(|import| {
        import.from.starts_with("agentd/src/api/") && import.to.starts_with("agentd/src/session/")
    }));
    assert!(daemon.dependencies.iter().any(|directory| directory == "crates/types"));
}
