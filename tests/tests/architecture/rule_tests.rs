//! Shows on small made-up workspaces that each rule catches what it should, and nothing else.

use crate::modules::Files;
use crate::rules::{import_circles, split_types, upward_dependencies, upward_imports};
use crate::workspace::Workspace;

const NONE: [&str; 0] = [];
const ROOT_MANIFEST: &str = r#"
[workspace]
members = ["agentd", "checkpoint", "cli", "client", "crates/*", "tests"]
[workspace.dependencies]
agentd-cli = { path = "cli" }
agentd-client = { path = "client" }
agentd-types = { path = "crates/types" }
serde = "1"
"#;

fn workspace(files: &[(&str, &str)]) -> Workspace {
    let defaults = [("Cargo.toml", ROOT_MANIFEST), ("agentd/Cargo.toml", "")];
    let files = defaults.iter().chain(files);
    let files: Files = files.map(|&(path, text)| (path.to_owned(), text.to_owned())).collect();
    Workspace::from_files(&files)
}

#[test]
fn a_dependency_must_be_on_a_lower_layer() {
    let check = |manifest| upward_dependencies(&workspace(&[("checkpoint/Cargo.toml", manifest)]));
    assert_eq!(
        check("[dependencies]\nagentd-types.workspace = true\nserde.workspace = true"),
        NONE
    );
    assert_eq!(check("[dev-dependencies]\nagentd-tests = { path = '../tests' }"), NONE);
    for (manifest, dependency) in [
        ("[dependencies]\nagentd-cli.workspace = true", "cli"),
        ("[dependencies]\nagentd-client.workspace = true", "client"),
        ("[dependencies]\nrenamed = { path = '../crates/journal' }", "crates/journal"),
        ("[dependencies]\nagentd-tests = { path = '../tests' }", "tests"),
        ("[build-dependencies]\nagentd-cli.workspace = true", "cli"),
        ("[target.'cfg(unix)'.dependencies]\nagentd-cli.workspace = true", "cli"),
    ] {
        let expected = format!("checkpoint depends on {dependency}, which is not below it");
        assert_eq!(check(manifest), [expected]);
    }
}

#[test]
fn a_new_crate_must_be_given_a_layer() {
    let workspace = workspace(&[("crates/new/Cargo.toml", ""), ("tests/Cargo.toml", "")]);
    assert_eq!(upward_dependencies(&workspace), ["crates/new has no layer: add it to CRATES"]);
}

#[test]
fn only_the_daemons_main_may_name_the_cli_or_the_gateway() {
    let check = |library| {
        upward_dependencies(&workspace(&[
            ("agentd/Cargo.toml", "[dependencies]\nagentd-cli.workspace = true"),
            ("agentd/src/main.rs", "fn main() { agentd_cli::run() }"),
            ("agentd/src/lib.rs", library),
        ]))
    };
    assert_eq!(check(""), NONE);
    for (library, name) in [
        ("use agentd_cli::Globals;", "agentd_cli"),
        ("pub use agentd_cli::*;", "agentd_cli"),
        ("fn f() { println!(\"{}\", agentd_gateway::NAME) }", "agentd_gateway"),
    ] {
        let expected = format!("agentd/src/lib.rs names {name}, which only main.rs may");
        assert_eq!(check(library), [expected]);
    }
}

/// The upward imports of a small daemon, once `code` has been added to one of its files.
fn upward_imports_with(file: &str, code: &str) -> Vec<String> {
    let session = "mod actor; mod handle; mod paths; pub use self::{actor::Actor, handle::Handle};";
    let files = [
        ("agentd/src/lib.rs", "mod api; mod events; mod session;"),
        ("agentd/src/api.rs", "pub struct Api;"),
        ("agentd/src/events.rs", "pub struct Log;"),
        ("agentd/src/session/mod.rs", session),
        ("agentd/src/session/actor/mod.rs", "pub struct Actor;"),
        ("agentd/src/session/handle.rs", "pub struct Handle;"),
        ("agentd/src/session/paths.rs", "pub struct Paths;"),
    ];
    let files = files.map(|(path, text)| {
        let added = if path == format!("agentd/src/{file}") { code } else { "" };
        (path, format!("{text} {added}"))
    });
    upward_imports(&workspace(&files.each_ref().map(|(path, text)| (*path, text.as_str()))))
}

#[test]
fn a_layer_may_import_the_layers_below_it() {
    let code = "use crate::{events::Log, session::{Handle, paths::Paths}};";
    assert_eq!(upward_imports_with("session/actor/mod.rs", code), NONE);
    assert_eq!(upward_imports_with("api.rs", code), NONE);
}

#[test]
fn a_layer_may_not_import_a_layer_above_it() {
    for (from, code, item, to) in [
        ("session/handle.rs", "use super::Actor;", "Actor", "session/actor/mod.rs"),
        ("session/paths.rs", "use super::Handle;", "Handle", "session/handle.rs"),
        ("session/actor/mod.rs", "use crate::api::Api;", "Api", "api.rs"),
        ("events.rs", "use crate::session::paths::Paths;", "Paths", "session/paths.rs"),
    ] {
        let expected =
            format!("agentd/src/{from} imports {item} from agentd/src/{to}, which is above it");
        assert_eq!(upward_imports_with(from, code), [expected]);
    }
}

/// The circles of a crate in which `a.rs` imports `b/mod.rs`, and the latter holds `code`.
fn circles_with(code: &str) -> Vec<String> {
    import_circles(&workspace(&[
        ("agentd/src/lib.rs", "mod a; mod b; pub use a::{A, make};"),
        ("agentd/src/a.rs", "use crate::b::B; pub struct A; pub fn make() {}"),
        ("agentd/src/b/mod.rs", &format!("pub struct B; {code}")),
        ("agentd/src/b/child.rs", "use super::B; pub struct Child;"),
    ]))
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    let expected = "2 files import each other:
    agentd/src/a.rs imports B from agentd/src/b/mod.rs
    agentd/src/b/mod.rs imports A from agentd/src/a.rs";
    for code in [
        "use crate::a::A;",
        "use super::a::A as Renamed;",
        "use crate::A;",
        "use crate::{a::{self}}; fn f(_: a::A) {}",
        "use crate::a::*; fn f(_: Vec<A>) {}",
        "pub use crate::A; fn f() { A::new(); }",
        "fn f() { use crate::a::A; }",
        "fn f() { assert!(matches!(x, Some(crate::A))) }",
        "#[arg(default_value_t = crate::A::new())] struct S;",
        "mod inline { use super::super::A; }",
    ] {
        assert_eq!(circles_with(code), [expected], "{code}");
    }
    assert_eq!(circles_with("pub use crate::make; fn f() { make() }").len(), 1);
}

#[test]
fn a_parent_and_its_child_make_a_circle_only_if_each_uses_the_other() {
    assert_eq!(circles_with("mod child; pub use self::child::Child;"), NONE);
    assert_eq!(circles_with("mod child; fn f(_: child::Child) {}").len(), 1);
}

#[test]
fn a_circle_through_three_files_is_found() {
    let circles = import_circles(&workspace(&[
        ("agentd/src/lib.rs", "mod a; mod b; mod c; use a::A;"),
        ("agentd/src/a.rs", "pub struct A(crate::b::B);"),
        ("agentd/src/b.rs", "pub struct B(crate::c::C);"),
        ("agentd/src/c.rs", "pub struct C(Box<crate::a::A>);"),
    ]));
    assert!(matches!(&circles[..], [only] if only.starts_with("3 files")), "{circles:?}");
}

#[test]
fn tests_re_exports_and_variables_make_no_circle() {
    for code in [
        "#[cfg(test)] mod tests { use crate::A; }",
        "impl B { #[cfg(test)] fn f(_: crate::A) {} }",
        "pub use crate::A;",
        "pub use crate::make; fn f(make: u8) -> u8 { make }",
        "use other_crate::A; use crate::*; fn f(_: A) {}",
        "/// See [`crate::A`].\nfn f() {}",
    ] {
        assert_eq!(circles_with(code), NONE, "{code}");
    }
}

#[test]
fn a_type_may_not_have_inherent_impl_blocks_in_two_files() {
    let check = |other| {
        split_types(&workspace(&[
            ("agentd/src/lib.rs", "mod a; mod b; pub use a::A;"),
            ("agentd/src/a.rs", "pub struct A<T>(T); impl<T> A<T> {} impl A<u8> {}"),
            ("agentd/src/b.rs", other),
        ]))
    };
    let expected = "A has impl blocks in agentd/src/a.rs, agentd/src/b.rs";
    assert_eq!(check("use crate::A; impl<T> A<T> {}"), [expected]);
    assert_eq!(check("impl super::a::A<u16> {}"), [expected]);
    assert_eq!(check("impl<T> Clone for crate::A<T> {}"), NONE);
    assert_eq!(check("struct A; impl A {}"), NONE);
    assert_eq!(check("#[cfg(test)] impl crate::A<u16> {}"), NONE);
}
