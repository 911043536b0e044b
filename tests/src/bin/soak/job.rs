//! A one-shot run whose owner stops reading while the command prints.

use std::thread;

use agentd_tests::{SeededRng, Signal};
use serde_json::json;

use crate::caller::{CALL_LIMIT, finish};
use crate::history::{now, sha256};
use crate::rig::{Rig, millis};
use crate::sandbox::Sandbox;

/// Its arguments are a count of lines and an exit status.
const SCRIPT: &str = r#"printf '\377\000'; read -r go; seq "$1"; printf 'no newline'; exit "$2""#;
/// More than the 8 MiB that an agent may get ahead, in runs that have the time for it.
const MOST_LINES: u32 = 1_500_000;

pub fn stall_owner(rig: &Rig, sandbox: &Sandbox, rng: &mut SeededRng) {
    let lines = MOST_LINES.min(rig.options.seconds.saturating_mul(7000)) + 1 + rng.below(1000);
    let (status, began) = (rng.below(100), now());
    // It is in no store, so the faults of the store cannot reach it.
    let run =
        sandbox.agentd("run -p --no-session").sh(SCRIPT).words(&format!("sh {lines} {status}"));
    let mut owner = run.dir(&rig.world.workspace).spawn();
    owner.until_stdout(b"\xff\0");
    owner.write(b"go\n");
    owner.until_stdout("1\n");
    owner.signal(Signal::SIGSTOP);
    thread::sleep(millis(1000 + rng.below(2000)));
    owner.signal(Signal::SIGCONT);
    let output = finish(owner, CALL_LIMIT * 4);
    rig.fault("stall-owner", sandbox.name, began);
    let job = json!({
        "lines": lines,
        "status": status,
        "exited": output.code(),
        "stdout": sha256(&output.stdout),
        "stderr": String::from_utf8_lossy(&output.stderr),
    });
    rig.history.record("job", job);
}
