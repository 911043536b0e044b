//! The limits on descriptors and core dumps hold, and the agent cannot lift them. The limit on
//! processes is tested in `no_pattern_list`.

use super::fixture::{ALLOWED, Fixture, probing};

#[test]
fn open_files_are_limited() {
    let fixture = Fixture::new();
    fixture.world.write("policy.toml", "[limits]\nopen_files = 100\n");
    let actions = ["open-files 90", "open-files 200", "set-file-limit 200"];
    for policy in ["--max-open-files 100", "--policy policy.toml"] {
        for launcher in fixture.launchers(policy) {
            probing(launcher, &actions).output().prints("allowed\nEMFILE\nEPERM\n");
        }
    }
    for action in actions {
        assert_eq!(fixture.control(action), ALLOWED, "{action}");
    }
}

#[test]
fn core_dumps_are_off_unless_the_policy_gives_them_a_size() {
    let fixture = Fixture::new();
    fixture.world.write("policy.toml", "[limits]\ncore_bytes = 4096\n");
    fixture.denies("", &["set-core-limit 1"]);
    let actions = ["set-core-limit 4096", "set-core-limit 4097"];
    for policy in ["--max-core-bytes 4096", "--policy policy.toml"] {
        for launcher in fixture.launchers(policy) {
            probing(launcher, &actions).output().prints("allowed\nEPERM\n");
        }
    }
    assert_eq!(fixture.control("set-core-limit 4097"), ALLOWED);
}
