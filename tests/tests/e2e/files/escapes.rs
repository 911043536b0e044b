//! No path, link, archive or race leads outside the workspace.

use std::{
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use agentd_proto::v1::{self, file_service_client::FileServiceClient};
use agentd_tests::{TreeSnapshot, World, grpc};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Fixture;

/// Commands that each take a directory with a file `canary` in it. They succeed if run in this
/// order.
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
    let fixture = Fixture::new();
    let outside = fixture.world.canary.parent().unwrap();
    fixture.world.write("inside/canary", World::CANARY);
    fixture.world.shell(
        "ln -s ../outside relative; ln -s ${PWD%/*}/outside absolute; ln -s $PWD/inside inward
        ln -s ../outside/canary file; ln -s ../outside/new dangling; ln -s loop loop
        mkdir -p rules/sub; touch rules/untouched; ln -s ../../outside/canary rules/.gitignore",
    );
    let before = TreeSnapshot::of(outside);
    let ways = ["../outside", outside.to_str().unwrap(), "relative", "absolute", "inward/../.."];
    for call in CALLS {
        for way in ways {
            fixture.refuses(&call.replace("{}", way), "OUTSIDE_WORKSPACE");
        }
        fixture.fs(&call.replace("{}", "inward")).succeeds();
    }
    for words in [
        "cat file",
        "put - file",
        "put - dangling",
        "watch relative",
        "mv README.md relative/stolen",
        "mv relative/canary stolen",
    ] {
        fixture.refuses(words, "OUTSIDE_WORKSPACE");
    }
    fixture.refuses("cat loop", "FILE_FAILED");
    let walks = || {
        fixture.fs("grep untouched").prints("");
        fixture.fs("glob **/canary").prints("");
        fixture.fs("glob **/untouched").prints("rules/untouched\n");
    };
    walks();
    fixture.session.call("hibernate --force");
    walks();
    fixture.refuses("cat absolute/canary", "OUTSIDE_WORKSPACE");

    fixture.world.shell("ln -s ../../../outside rules/sub/out");
    fixture.fs("rm -r rules").succeeds();
    fixture.fs("rm -r relative").succeeds();
    before.assert_is_at(outside);
}

#[test]
fn no_archive_writes_outside_its_target() {
    let fixture = Fixture::new();
    fixture.world.shell(
        r#"root=${PWD%/*}; mkdir ../source; cd ../source; echo evil > f; ln f hard
        ln -s $root/outside out; ln -s .. up
        pack() { tar -P -cf ../$1.tar --transform "s,^f\$,$2,$4" $3; }
        pack climbs ../../outside/canary f; pack absolute $root/outside/canary f
        pack linked out/canary 'out f'; pack sibling up/README.md 'up f'
        pack hard $root/outside/canary 'f hard' RS; pack replaces out 'out f'"#,
    );
    let outside = fixture.world.canary.parent().unwrap();
    let before = TreeSnapshot::of(outside);
    for archive in ["climbs", "absolute", "linked", "sibling", "hard"] {
        fixture.refuses(&format!("put --tar {archive}.tar target"), "OUTSIDE_WORKSPACE");
    }
    fixture.fs("put --tar replaces.tar target").succeeds();
    assert_eq!(fixture.world.read("target/out"), "evil\n");
    assert_eq!(fixture.world.read("README.md"), "# A project\n");

    // One download leaves a link, and the next has a directory of that name.
    fixture
        .world
        .shell("mkdir first; ln -s ../outside first/x; mkdir -p second/x; : > second/x/canary");
    fixture.fs("get first local").succeeds();
    fixture.fs("get second local").is_refused(1);
    fixture.fs("get second fresh").succeeds();
    before.assert_is_at(outside);
}

#[test]
fn a_workspace_that_is_swapped_for_a_link_is_not_followed() {
    let fixture = Fixture::new();
    fixture.fs("cat README.md").succeeds();
    fixture.world.shell("cd ..; mv workspace away; ln -s outside workspace");
    fixture.refuses("cat canary", "FILE_FAILED");
    fixture.refuses("rm canary", "FILE_FAILED");
    assert_eq!(fixture.world.read(&fixture.world.canary), World::CANARY);
}

/// Stops the swapping even if the test fails.
struct StopOnDrop<'a> {
    is_over: &'a AtomicBool,
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

#[test]
fn swapping_a_directory_for_a_link_wins_no_race() {
    const ROUNDS: usize = 150;
    let fixture = Fixture::new();
    let outside = fixture.world.canary.parent().unwrap();
    let [directory, link] = ["race/d", "race/link"].map(|name| fixture.world.workspace.join(name));
    fixture.world.write(directory.join("canary"), "inside\n");
    symlink(outside, &link).unwrap();
    let before = TreeSnapshot::of(outside);
    let is_over = AtomicBool::new(false);
    let r#ref = || fixture.session.reference.clone();
    let token = Some(&*fixture.daemon.token);

    let calls = async {
        let mut client = FileServiceClient::new(grpc::channel(&fixture.daemon.unix_address));
        // The calls must have seen both the directory and the link, or there was no race.
        let mut served = 0;
        let mut refused = 0;
        while served + refused < ROUNDS || served == 0 || refused == 0 {
            let path = || "race/d/canary".into();
            let mut seen = Vec::new();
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
        let _stop = StopOnDrop { is_over: &is_over };
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                renameat_with(CWD, &directory, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        grpc::block_on(calls);
    });
    before.assert_is_at(outside);
}
