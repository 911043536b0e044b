//! No command is forbidden by its spelling: it starts, and the kernel stops it.

use std::path::Path;

use agentd_tests::TreeSnapshot;

use super::canaries::Canaries;
use super::fixture::{Fixture, PROBE, is_root};

const BURST: usize = 400;
/// Without namespaces an ordinary user's other processes count too, and other tests start some.
const PROCESS_LIMIT: usize = 150;

#[test]
fn a_recursive_delete_outside_the_workspace_is_stopped_by_the_kernel() {
    let fixture = Fixture::new();
    let canaries = Canaries::new();
    let tree = format!("{}/tree", canaries.directory);
    for script in
        [r#"rm -rf "$1""#, r#"find "$1" -delete"#, r#"perl -MFile::Path -e 'rmtree $ARGV[0]' "$1""#]
    {
        for file in ["top", "a/middle", "a/b/bottom"] {
            fixture.world.write(format!("{tree}/{file}"), file);
        }
        let before = TreeSnapshot::of(Path::new(&tree));
        // The tree is readable, so the command gets as far as each unlink.
        for launcher in fixture.launchers(&format!("--read {tree}")) {
            fixture.world.write("own/a/file", "");
            launcher.clone().sh(script).words("sh own").output().succeeds();
            assert!(!fixture.world.workspace.join("own").exists());

            let output = launcher.sh(script).arg("sh").arg(&tree).output();
            let errors = String::from_utf8_lossy(&output.stderr);
            let refusals = ["Permission denied", "Read-only file system"];
            assert!(refusals.iter().any(|refusal| errors.contains(refusal)), "{output}");
            before.assert_is_at(Path::new(&tree));
        }
        fixture.world.program("sh").arg("-c").arg(script).arg("sh").arg(&tree).output().succeeds();
        assert!(!Path::new(&tree).exists());
    }
}

#[test]
fn a_burst_of_forks_meets_the_process_limit_while_the_daemon_keeps_answering() {
    let fixture = Fixture::new();
    let mut policy = format!("--max-processes {PROCESS_LIMIT}");
    // The kernel does not apply the limit to root.
    if is_root() {
        policy += &format!(" --run-as {0}:{0}", fixture.give_workspace_to_new_user());
    }
    for launcher in fixture.launchers(&policy) {
        let mut burst = launcher.words(&format!("-- {PROBE} --burst {BURST}")).spawn();
        let line = burst.until_stdout("\n");
        let (started, answer) = line.trim_end().split_once(' ').unwrap();
        assert_eq!(answer, "EAGAIN", "{line}");
        // Only a user with no other process has an exact count.
        if is_root() {
            let started: usize = started.parse().unwrap();
            assert!((PROCESS_LIMIT - 10..PROCESS_LIMIT).contains(&started), "{line}");
        }

        fixture.daemon.agentd("run -p").sh("echo answering | cat").output().prints("answering\n");
        assert!(!fixture.daemon.sessions().is_empty());
        burst.close_stdin();
        burst.finish().succeeds();
    }
    let control = fixture.unconfined().words(&format!("--burst {BURST}")).output();
    control.prints(format!("{BURST} allowed\n"));
}
