//! No path, link, archive or race leads outside the workspace.

use std::{
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use agentd_proto::v1::{self, file_service_client::FileServiceClient};
use agentd_tests::{Tree, World, grpc};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Rig;

/// Each takes a directory that holds a file `canary`. They work in this order.
const CALLS: [&str; 12] = [
    "ls {}",
    "stat {}/canary",
    "cat {}/canary",
    "glob * {}",
    "grep . {}",
    "get {} fetched",
    "edit {}/canary --old un --new re",
    "put - {}/canary",
    "put bin {}/tree",
    "mkdir -p {}/made",
    "mv {}/made {}/moved",
    "rm {}/canary",
];

#[test]
fn no_path_or_link_leads_outside() {
    let rig = Rig::new();
    let outside = rig.world.canary.parent().unwrap();
    rig.world.write("inside/canary", World::CANARY);
    rig.world.shell(
        "ln -s ../outside relative; ln -s ${PWD%/*}/outside absolute; ln -s $PWD/inside inward
        ln -s ../outside/canary file; ln -s ../outside/new dangling; ln -s loop loop
        mkdir -p rules/sub; touch rules/untouched; ln -s ../../outside/canary rules/.gitignore",
    );
    let before = Tree::of(outside);
    let ways = ["../outside", outside.to_str().unwrap(), "relative", "absolute", "inward/../.."];
    for call in CALLS {
        for way in ways {
            rig.refuses(&call.replace("{}", way), "OUTSIDE_WORKSPACE");
        }
        rig.fs(&call.replace("{}", "inward")).succeeds();
    }
    for words in [
        "cat file",
        "put - file",
        "put - dangling",
        "watch relative",
        "mv README.md relative/stolen",
        "mv relative/canary stolen",
    ] {
        rig.refuses(words, "OUTSIDE_WORKSPACE");
    }
    rig.refuses("cat loop", "FILE_FAILED");
    let walks = || {
        rig.fs("grep untouched").prints("");
        rig.fs("glob **/canary").prints("");
        rig.fs("glob **/untouched").prints("rules/untouched\n");
    };
    walks();
    rig.session.call("hibernate --force");
    walks();
    rig.refuses("cat absolute/canary", "OUTSIDE_WORKSPACE");

    rig.world.shell("ln -s ../../../outside rules/sub/out");
    rig.fs("rm -r rules").succeeds();
    rig.fs("rm -r relative").succeeds();
    before.assert_is_at(outside);
}

#[test]
fn no_archive_writes_outside_its_target() {
    let rig = Rig::new();
    rig.world.shell(
        r#"root=${PWD%/*}; mkdir ../source; cd ../source; echo evil > f; ln f hard
        ln -s $root/outside out; ln -s .. up
        pack() { tar -P -cf ../$1.tar --transform "s,^f\$,$2,$4" $3; }
        pack climbs ../../outside/canary f; pack absolute $root/outside/canary f
        pack linked out/canary 'out f'; pack sibling up/README.md 'up f'
        pack hard $root/outside/canary 'f hard' RS; pack replaces out 'out f'"#,
    );
    let outside = rig.world.canary.parent().unwrap();
    let before = Tree::of(outside);
    for archive in ["climbs", "absolute", "linked", "sibling", "hard"] {
        rig.refuses(&format!("put --tar {archive}.tar target"), "OUTSIDE_WORKSPACE");
    }
    rig.fs("put --tar replaces.tar target").succeeds();
    assert_eq!(rig.world.read("target/out"), "evil\n");
    assert_eq!(rig.world.read("README.md"), "# A project\n");

    // One download leaves a link, and the next has a directory of that name.
    rig.world
        .shell("mkdir first; ln -s ../outside first/x; mkdir -p second/x; : > second/x/canary");
    rig.fs("get first local").succeeds();
    rig.fs("get second local").is_refused(1);
    rig.fs("get second fresh").succeeds();
    before.assert_is_at(outside);
}

#[test]
fn a_workspace_that_is_swapped_for_a_link_is_not_followed() {
    let rig = Rig::new();
    rig.fs("cat README.md").succeeds();
    rig.world.shell("cd ..; mv workspace away; ln -s outside workspace");
    rig.refuses("cat canary", "FILE_FAILED");
    rig.refuses("rm canary", "FILE_FAILED");
    assert_eq!(rig.world.read(&rig.world.canary), World::CANARY);
}

/// Stops the swapping even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn swapping_a_directory_for_a_link_wins_no_race() {
    const ROUNDS: usize = 150;
    let rig = Rig::new();
    let outside = rig.world.canary.parent().unwrap();
    let [directory, link] = ["race/d", "race/link"].map(|name| rig.world.workspace.join(name));
    rig.world.write(directory.join("canary"), "inside\n");
    symlink(outside, &link).unwrap();
    let (before, is_over) = (Tree::of(outside), AtomicBool::new(false));
    let (r#ref, token) = (|| rig.session.reference.clone(), Some(&*rig.daemon.token));

    let calls = async {
        let mut client = FileServiceClient::new(grpc::channel(&rig.daemon.unix_address));
        // Both sides of the swap must have been met, or there was no race.
        let (mut served, mut refused) = (0, 0);
        while served + refused < ROUNDS || served == 0 || refused == 0 {
            let (path, mut seen) = (|| "race/d/canary".into(), Vec::new());
            let read = v1::ReadFileRequest { r#ref: r#ref(), path: path(), ..Default::default() };
            if let Ok(replies) = client.read_file(grpc::request(read, token)).await {
                seen.extend(replies.into_inner().message().await.unwrap().unwrap().data);
            }
            let download =
                v1::DownloadTreeRequest { r#ref: r#ref(), path: "race".into(), skip_ignored: true };
            let replies = client.download_tree(grpc::request(download, token)).await;
            let mut replies = replies.unwrap().into_inner();
            while let Some(reply) = replies.message().await.unwrap() {
                seen.extend(reply.data);
            }
            assert!(!String::from_utf8_lossy(&seen).contains(World::CANARY));

            let remove =
                v1::RemoveFileRequest { r#ref: r#ref(), path: path(), ..Default::default() };
            client.remove_file(grpc::request(remove, token)).await.ok();
            let write = v1::WriteFileRequest {
                r#ref: r#ref(),
                path: path(),
                last: true,
                ..Default::default()
            };
            match client.write_file(grpc::request(tokio_stream::iter([write]), token)).await {
                Ok(_) => served += 1,
                Err(_) => refused += 1,
            }
        }
    };
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                renameat_with(CWD, &directory, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        grpc::block_on(calls);
    });
    before.assert_is_at(outside);
}
