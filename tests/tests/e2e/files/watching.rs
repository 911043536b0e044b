//! `fs watch`.

use agentd_tests::World;

use super::Fixture;

#[test]
fn a_watch_follows_new_directories_and_never_leaves_the_workspace() {
    let fixture = Fixture::new();
    fixture.world.shell("mkdir leaving; echo '*.log' > .gitignore; ln -s ../outside link");
    let watch = fixture.command("watch --json").spawn();
    watch.until_stdout("ready");
    let sees =
        |kind: &str, path: &str| watch.until_stdout(format!(r#""kind":"{kind}","path":"{path}""#));
    fixture.world.shell("mkdir -p a/b; touch a/b/file");
    sees("created", "a/b/file");
    fixture.world.shell("mv a c");
    sees("removed", "a");
    sees("created", "c/b/file");
    fixture.world.shell("echo more >> c/b/file; mv leaving ../outside/left");
    sees("modified", "c/b/file");
    sees("removed", "leaving");
    fixture.world.shell("touch ../outside/unseen ../outside/left/unseen unseen.log .git/unseen");
    fixture.put("README.md", "new").succeeds();
    let all = sees("created", "README.md");
    assert!(!["unseen", ".agentd", "#"].iter().any(|text| all.contains(text)), "{all}");

    let inner = fixture.command("watch c --json").spawn();
    inner.until_stdout("ready");
    fixture.fs("rm -r c").succeeds();
    assert_eq!(inner.finish().json_lines().last().unwrap()["path"], "c");
    fixture.session.call("stop");
    watch.finish().succeeds();
}

#[test]
fn a_watch_does_not_keep_a_session_awake_and_ends_with_it() {
    let fixture = Fixture::on(World::new(), "--idle-timeout 1s");
    // An unfinished upload keeps the session awake until the watch has started.
    let mut upload = fixture.command("put - held").spawn();
    upload.write(&vec![b'x'; 16 << 20]);
    let watch = fixture.command("watch --json").spawn();
    watch.until_stdout("ready");
    upload.close_stdin();
    upload.finish().succeeds();
    assert!(watch.finish().succeeds().text().contains("held"));
    assert_eq!(fixture.fs("stat held --json").json()["size"], 16 << 20);
    fixture.session.events().until_state("hibernated");
}
