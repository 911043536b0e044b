//! No command is forbidden by its spelling: it starts, and the kernel stops it.

use std::path::Path;

use agentd_tests::Tree;

use super::canaries::Canaries;
use super::rig::Rig;

#[test]
fn a_recursive_delete_outside_the_workspace_is_stopped_by_the_kernel() {
    let (rig, canaries) = (Rig::new(), Canaries::new());
    let tree = format!("{}/tree", canaries.directory);
    for script in
        [r#"rm -rf "$1""#, r#"find "$1" -delete"#, r#"perl -MFile::Path -e 'rmtree $ARGV[0]' "$1""#]
    {
        for file in ["top", "a/middle", "a/b/bottom"] {
            rig.world.write(format!("{tree}/{file}"), file);
        }
        let before = Tree::of(Path::new(&tree));
        // The tree is readable, so the command gets as far as each unlink.
        for launcher in rig.launchers(&format!("--read {tree}")) {
            rig.world.write("own/a/file", "");
            launcher.clone().sh(script).words("sh own").output().succeeds();
            assert!(!rig.world.workspace.join("own").exists());

            let output = launcher.sh(script).arg("sh").arg(&tree).output();
            let errors = String::from_utf8_lossy(&output.stderr);
            let refusals = ["Permission denied", "Read-only file system"];
            assert!(refusals.iter().any(|refusal| errors.contains(refusal)), "{output}");
            before.assert_is_at(Path::new(&tree));
        }
        rig.world.program("sh").arg("-c").arg(script).arg("sh").arg(&tree).output().succeeds();
        assert!(!Path::new(&tree).exists());
    }
}
