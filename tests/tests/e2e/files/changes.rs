//! Write, edit, mkdir, move and remove, under the session's policy.

use std::{fs, os::unix::fs::PermissionsExt};

use agentd_tests::{TreeSnapshot, World};
use nix::unistd::geteuid;

use super::Fixture;

#[test]
fn files_are_written_edited_moved_and_removed() {
    let fixture = Fixture::new();
    fixture.put("a/b/run", "one two two\n").prints("");
    fixture.world.shell("chmod 750 a/b/run; ln -s a/b/run link; mkfifo pipe");
    fixture.put("link", "one two three two\n").succeeds();
    fixture.fs("edit link --old three --new -3").prints("");
    assert_eq!(fixture.world.shell("stat -c %a a/b/run; cat a/b/run"), "750\none two -3 two\n");
    fixture.refuses("edit link --old two --new 2", "EDIT_MISMATCH");
    fixture.refuses("edit link --old four --new 4", "EDIT_MISMATCH");
    assert_eq!(fixture.put("link --mode 600 --json", "").json()["mode"], "0600");
    for words in ["put - a", "put - pipe", "edit pipe --old a --new b", "rm a", "mv a a/b/c"] {
        fixture.refuses(words, "FILE_FAILED");
    }

    fixture.refuses("mkdir x/y", "FILE_NOT_FOUND");
    fixture.fs("mkdir -p x/y").succeeds();
    fixture.fs("mkdir -p x/y").succeeds();
    fixture.refuses("mkdir x/y", "FILE_EXISTS");
    fixture.refuses("mv a x/y", "FILE_EXISTS");
    fixture.fs("mv a x/y --overwrite").succeeds();
    fixture.fs("ls x --depth 9").prints("x/y/\nx/y/b/\nx/y/b/run\n");
    fixture.refuses("rm -r x/..", "INVALID_ARGUMENT");
    fixture.refuses("rm a", "FILE_NOT_FOUND");
    for words in ["rm -f a", "rm -r x", "rm link", "rm pipe"] {
        fixture.fs(words).prints("");
    }
    fixture.fs("ls").prints(".git/\nREADME.md\n");
}

#[test]
fn edits_of_one_file_at_once_are_all_kept() {
    let fixture = Fixture::new();
    fixture.world.write("list", "a b c d e f g h");
    let edit = |old: char| format!("edit list --old {old} --new {}", old.to_ascii_uppercase());
    let edits: Vec<_> = ('a'..='h').map(|old| fixture.command(&edit(old)).spawn()).collect();
    for edit in edits {
        edit.finish().succeeds();
    }
    assert_eq!(fixture.world.read("list"), "A B C D E F G H");
}

#[test]
fn git_settings_are_protected_exactly_where_the_report_says_so() {
    for options in
        ["", "--protect-git --best-effort", "--protect-git --best-effort --write .git/config"]
    {
        let world = World::new();
        world.shell("mkdir -p .git/hooks ../tree/.git/hooks; touch ../tree/.git/hooks/x");
        world.shell("ln -s .git/hooks alias");
        let fixture = Fixture::on(world, options);
        let report = fixture.session.call("inspect")["confinement"]["guarantees"].clone();
        let mut guarantees = report.as_array().unwrap().iter();
        let is_protected = guarantees.any(|guarantee| {
            guarantee["name"] == "git-settings" && guarantee["status"] != "unavailable"
        });

        let config = fixture.fs("edit .git/config --old [core] --new [Core]");
        assert_eq!(config.is_success(), !is_protected || options.contains("--write"), "{config}");
        let hooks = fixture.world.workspace.join(".git/hooks");
        let before = TreeSnapshot::of(&hooks);
        for words in [
            "put - alias/pre-commit",
            "put tree .",
            "mkdir .git/hooks/directory",
            "mv README.md alias/post-commit",
            "mv .git/hooks moved",
            "rm -r .git",
        ] {
            if is_protected {
                fixture.fs(words).is_refused(1).mentions("protects");
            } else {
                fixture.fs(words).succeeds();
            }
        }
        if is_protected {
            before.assert_is_at(&hooks);
            fixture.put(".git/description", "Not a setting").succeeds();
        }
    }
}

#[test]
fn calls_have_the_rights_of_the_user_that_the_session_runs_as() {
    let world = World::new();
    if !geteuid().is_root() {
        let run = world.agentd("run --mode rpc --run-as 12346:12346 -- sh");
        run.output().is_refused(1).mentions("root");
        return;
    }
    let root = world.workspace.parent().unwrap();
    fs::set_permissions(root, fs::Permissions::from_mode(0o755)).unwrap();
    world.shell("chown -R 12346:12346 .; echo secret > roots; chmod 660 roots");
    world.shell("mkdir -p ../tree/d; ln -s x ../tree/d/link");
    let fixture = Fixture::on(world, "--run-as 12346:12346");
    fixture.put("a/file", "text").succeeds();
    fixture.fs("put tree a/tree").succeeds();
    assert_eq!(
        fixture.world.shell("find a -printf '%U:%G\n' | uniq -c | xargs"),
        "5 12346:12346\n"
    );

    fixture.refuses("cat roots", "FILE_FAILED");
    fixture.fs("grep secret").prints("");
    fixture.world.shell("chmod 644 roots");
    fixture.fs("grep secret").prints("roots:1:secret\n");
}
