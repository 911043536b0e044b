//! `fs watch`.

use agentd_tests::World;

use super::Rig;

#[test]
fn a_watch_follows_new_directories_and_never_leaves_the_workspace() {
    let rig = Rig::new();
    rig.world.shell("mkdir leaving; echo '*.log' > .gitignore; ln -s ../outside link");
    let watch = rig.command("watch --json").spawn();
    watch.until_stdout("ready");
    let sees =
        |kind: &str, path: &str| watch.until_stdout(format!(r#""kind":"{kind}","path":"{path}""#));
    rig.world.shell("mkdir -p a/b; touch a/b/file");
    sees("created", "a/b/file");
    rig.world.shell("mv a c");
    sees("removed", "a");
    sees("created", "c/b/file");
    rig.world.shell("echo more >> c/b/file; mv leaving ../outside/left");
    sees("modified", "c/b/file");
    sees("removed", "leaving");
    rig.world.shell("touch ../outside/unseen ../outside/left/unseen unseen.log .git/unseen");
    rig.put("README.md", "new").succeeds();
    let all = sees("created", "README.md");
    assert!(!["unseen", ".agentd", "#"].iter().any(|it| all.contains(it)), "{all}");

    let inner = rig.command("watch c --json").spawn();
    inner.until_stdout("ready");
    rig.fs("rm -r c").succeeds();
    assert_eq!(inner.finish().json_lines().last().unwrap()["path"], "c");
    rig.session.call("stop");
    watch.finish().succeeds();
}

#[test]
fn a_watch_does_not_keep_a_session_awake_and_ends_with_it() {
    let rig = Rig::on(World::new(), "--idle-timeout 1s");
    // An upload that is under way holds the session until the watch is in place.
    let mut upload = rig.command("put - held").spawn();
    upload.write(&vec![b'x'; 16 << 20]);
    let watch = rig.command("watch --json").spawn();
    watch.until_stdout("ready");
    upload.close_stdin();
    upload.finish().succeeds();
    assert!(watch.finish().succeeds().text().contains("held"));
    assert_eq!(rig.fs("stat held --json").json()["size"], 16 << 20);
    rig.session.events().until_state("hibernated");
}
