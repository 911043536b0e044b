//! The one-minute soak, and proof that its checker can fail. It is a test program of its own, so that
//! its load does not fall on the other end-to-end tests.

use std::path::Path;
use std::process::Command;

use agentd_tests::{binaries, repository};

/// Whether the command succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.current_dir(repository()).output().expect("start the command");
    let printed = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8_lossy(&printed).into_owned())
}

/// Runs `scripts/soak`. The history stays in `out`, so that it can be read after a failure.
fn soak(out: &Path, words: &str) -> (bool, String) {
    let mut soak = Command::new(repository().join("scripts/soak"));
    soak.env("AGENTD_BIN_DIR", binaries()).env("SOAK_DRIVER", env!("CARGO_BIN_EXE_soak"));
    run(soak.arg("--out").arg(out).args(words.split(' ')))
}

#[test]
fn every_promise_holds_through_a_minute_of_faults_and_a_corrupted_history_is_caught() {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("soak");
    let (holds, verdict) = soak(&out, "--seconds 60 --sessions 8");
    assert!(holds, "{verdict}");

    let mut falsify = Command::new(repository().join(".tools/bin/python3"));
    let (all_caught, report) =
        run(falsify.arg("tests/checker/falsify.py").arg(out.join("history.jsonl")));
    assert!(all_caught, "{report}");
}

#[test]
fn promises_that_are_broken_in_the_real_system_are_caught() {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sabotaged-soak");
    let words = "--seconds 3 --sessions 2 --sabotage two-writers,lost-pack,leaked-process";
    let (holds, verdict) = soak(&out, words);
    assert!(!holds, "{verdict}");
    for words in [
        "BROKEN  5 every checkpoint restores",
        "hs1_soak0001: damage",
        "BROKEN  6 one writer",
        "was written 2 times",
        "BROKEN  8 nothing is left",
        "is left: sleep 9999",
        "ok      7 confinement holds",
    ] {
        assert!(verdict.contains(words), "no {words:?} in\n{verdict}");
    }
}
