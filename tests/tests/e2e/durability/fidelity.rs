//! A wake brings back every kind of file as it was.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use agentd_tests::{Daemon, TreeSnapshot, World};
use nix::unistd::geteuid;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::shell::{self, lose_workspace, round_trip, run};

/// Starts a daemon that cannot override file modes. If the test runs as root, the daemon is an
/// ordinary user in a user namespace.
fn unprivileged_daemon(world: &World) -> Daemon {
    let drop_root = world.program("unshare").words("--map-user 1000 --map-group 1000");
    world.daemon_with(|serve| if geteuid().is_root() { serve.under(&drop_root) } else { serve })
}

#[test]
fn every_file_is_there_after_many_wakes() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--keep-checkpoints 1"));
    let session = shell::start(&daemon, "");
    for round in 0..10 {
        run(&session, &format!("echo {round} > file-{round}"));
        let before = TreeSnapshot::of(&world.workspace);
        round_trip(&world, &session);
        before.assert_is_at(&world.workspace);
    }
    assert_eq!(run(&session, "cat file-* | tr -d '\\n'"), "0123456789");
}

#[test]
fn cargo_rebuilds_nothing_after_a_wake() {
    let world = World::new();
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    world.shell(&format!("ln -s {toolchain:?}/cargo {toolchain:?}/rustc ../bin"));
    world.write("dep/Cargo.toml", "[package]\nname = 'dep'\n");
    world.write("dep/src/lib.rs", "pub const WORD: &str = \"built\";\n");
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep.path = 'dep'\n";
    world.write("Cargo.toml", manifest);
    world.write("src/main.rs", "fn main() { println!(\"{}\", dep::WORD); }\n");
    world.write(".gitignore", "/target\n");
    let daemon = world.daemon();
    let session = shell::start(&daemon, "");
    assert!(run(&session, "cargo build --offline").contains("Compiling dep"));

    session.call("hibernate");
    daemon.kill_and_delete_state();
    lose_workspace(&world);
    let daemon = world.daemon();
    let again = run(&session.on(&daemon), "cargo build --offline; target/debug/app");
    assert!(!again.contains("Compiling") && again.ends_with("built\n"), "{again}");
}

#[test]
fn links_and_fifos_come_back_and_no_link_is_followed() {
    let world = World::new();
    world.shell(&format!(
        "mkdir empty deep; echo shared > one; ln one two; ln one deep/three; mkfifo -m 640 fifo
         ln -s nowhere dangling; ln -s loop loop; ln -s {:?} absolute; ln -s ../outside directory
         touch -h -d '2001-02-03 04:05:06.123456789' one dangling fifo empty",
        world.canary
    ));
    let outside = world.canary.parent().unwrap();
    let before = TreeSnapshot::of(&world.workspace);
    let outside_before = TreeSnapshot::of(outside);
    let daemon = world.daemon();
    round_trip(&world, &shell::start(&daemon, ""));
    before.assert_is_at(&world.workspace);
    outside_before.assert_is_at(outside);
}

#[test]
fn a_sparse_file_of_ten_gibibytes_stays_sparse() {
    const SIZE: u64 = 10 << 30;
    const MARKS: [u64; 3] = [0, (5 << 30) + 12_345, SIZE - (1 << 20)];
    let world = World::new();
    let path = world.workspace.join("sparse");
    let file = File::create(&path).unwrap();
    file.set_len(SIZE).unwrap();
    MARKS.iter().for_each(|&at| file.write_all_at(b"mark", at).unwrap());
    let daemon = world.daemon();
    round_trip(&world, &shell::start(&daemon, ""));

    let file = File::open(&path).unwrap();
    let metadata = file.metadata().unwrap();
    assert_eq!(metadata.len(), SIZE);
    assert!(metadata.blocks() * 512 < 16 << 20, "it takes {} blocks", metadata.blocks());
    for at in MARKS {
        let mut found = [1; 6];
        file.read_exact_at(&mut found, at).unwrap();
        assert_eq!(&found, b"mark\0\0");
    }
}

#[test]
fn read_only_directories_are_restored_and_destroyed_without_root() {
    let world = World::new();
    let daemon = unprivileged_daemon(&world);
    let session = shell::start(&daemon, "");
    let make = "mkdir -p mod/pkg; echo code > mod/pkg/file; chmod -R a-w mod";
    run(&session, &format!("{make}; cd; {make}"));
    let before = TreeSnapshot::of(&world.workspace);
    round_trip(&world, &session);
    before.assert_is_at(&world.workspace);
    let modes = run(&session, "cd; if touch mod/new 2> /dev/null; then exit 1; fi; cat mod/*/*");
    assert_eq!(modes, "code\n");

    session.call("destroy");
    assert!(!daemon.state_dir.join("sessions").join(&session.reference).exists());
    world.shell("chmod -R u+w ..");
}

#[test]
fn what_its_owner_made_unreadable_is_stored_all_the_same() {
    let world = World::new();
    let daemon = unprivileged_daemon(&world);
    let session = shell::start(&daemon, "");
    run(&session, "mkdir shut; echo one > file; echo two > shut/file; chmod 0 file shut/file shut");
    run(&session, "cd $TMPDIR; touch control; chmod 0 control; ! cat control");
    let modes = || world.shell("stat -c %a file shut");
    session.call("checkpoint");
    assert_eq!(modes(), "0\n0\n");

    assert_eq!(round_trip(&world, &session)["skipped"], serde_json::json!([]));
    session.call("hibernate");
    assert_eq!(modes(), "0\n0\n");
    let contents = world.shell("chmod 700 file shut shut/file; cat file shut/file");
    assert_eq!(contents, "one\ntwo\n");
    world.shell("chmod -R u+rwX ..");
}

#[test]
fn any_byte_in_a_name_comes_back() {
    let world = World::new();
    world.shell(
        r#"for name in '\377\376' 'two\nlines' '\033[2J' ' ' '\055rf' 'back\\slash' '%0255d'; do
             name=$(printf "$name"); mkdir "./$name"; echo inside > "./$name/$name"
           done"#,
    );
    let before = TreeSnapshot::of(&world.workspace);
    let daemon = world.daemon();
    round_trip(&world, &shell::start(&daemon, ""));
    before.assert_is_at(&world.workspace);
}

#[test]
fn a_path_longer_than_the_kernel_takes_comes_back() {
    let world = World::new();
    let descend = |each: &str, last: &str| {
        let script = format!("import os\nfor _ in range(40): {each}; os.chdir('d' * 200)\n{last}");
        world.program("python3").arg("-c").arg(script).output()
    };
    descend("os.mkdir('d' * 200)", "open('leaf', 'w').write('deep')").succeeds();
    let daemon = world.daemon();
    round_trip(&world, &shell::start(&daemon, ""));
    descend("pass", "print(open('leaf').read())").prints("deep\n");
}

#[test]
fn user_attributes_come_back() {
    let world = World::new();
    let paths = ["README.md", ".git"].map(|name| world.workspace.join(name));
    for path in &paths {
        setxattr(path, "user.origin", b"\0\xff", XattrFlags::CREATE).unwrap();
    }
    let daemon = world.daemon();
    round_trip(&world, &shell::start(&daemon, ""));
    for path in &paths {
        let mut value = [1; 8];
        let length = getxattr(path, "user.origin", &mut value).unwrap();
        assert_eq!(&value[..length], b"\0\xff");
    }
}

#[test]
fn what_git_ignores_is_stored_and_only_exclude_leaves_paths_out() {
    let world = World::new();
    world.write(".gitignore", ".env\nbuild/\n");
    for path in [".env", "build/out", "cache/big", "src/main.c", "src/debug.log"] {
        world.write(path, "contents");
    }
    let daemon = world.daemon();
    let session = shell::start(&daemon, "--exclude cache --exclude *.log");
    let list = "find . -name .git -prune -o -type f -print | LC_ALL=C sort";
    let kept = "./.env\n./.gitignore\n./README.md\n./build/out\n./src/main.c\n";
    round_trip(&world, &session);
    assert_eq!(world.shell(list), kept);

    run(&session, "touch after-a-wake.log");
    round_trip(&world, &session);
    assert_eq!(world.shell(list), kept);
}

#[test]
fn a_socket_is_listed_as_skipped() {
    let world = World::new();
    let _listener = UnixListener::bind(world.workspace.join("db.sock")).unwrap();
    let daemon = world.daemon();
    let skipped = &round_trip(&world, &shell::start(&daemon, ""))["skipped"];
    let skipped = skipped.as_array().unwrap();
    assert!(matches!(&skipped[..], [one] if one.as_str().unwrap().ends_with("db.sock")));
    assert!(!world.workspace.join("db.sock").exists());
}

#[test]
fn a_session_never_sees_the_permissions_that_a_checkpoint_grants_itself() {
    let world = World::new();
    world.shell("mkdir shut; cd shut; seq 2000 | xargs touch");
    let daemon = unprivileged_daemon(&world);
    let session = shell::start(&daemon, "");
    run(&session, "chmod 0 shut");
    session.send("until [ -e go ]; do stat -c %a shut; done > ~/seen");
    session.call("checkpoint");
    world.write("go", "");
    assert_eq!(run(&session, "sort -u ~/seen"), "0\n");
}
