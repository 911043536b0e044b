//! Limits on a turn's time, and on a session's tokens and cost.

use agentd_tests::{Agent, SleepCommand, World};
use serde_json::Value;

use crate::fixture::{assert_contains, run, start, text, turn};
use crate::support_table::{checks, supports};

for_each_agent!(each_limit_ends_a_turn_and_keeps_its_work, a_task_that_reaches_a_limit_fails);

const ENDLESS: &str = "repeat: echo step >> steps";

#[track_caller]
fn assert_over_budget(retired: &Value, flag: &str) {
    assert_eq!([&retired["outcome"], &retired["cause"]], ["interrupted", "budget"], "{retired}");
    let error = text(&retired["error"]);
    assert!(error.starts_with("BUDGET_EXCEEDED") && error.contains(flag), "{error}");
}

fn each_limit_ends_a_turn_and_keeps_its_work(world: &World) {
    checks(world, &["Tokens and `--max-tokens`", "`--max-turn-time`"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "--max-tokens 400");
    assert_over_budget(&turn(&session, ENDLESS), "--max-tokens");
    let steps = world.read("steps");
    let saved = session.call("checkpoints").as_array().and_then(|all| all.last().cloned());
    assert_eq!(saved.expect("a checkpoint")["message"], ENDLESS);

    // No further turn begins until the limit is raised.
    let calls = world.model.requests().len();
    session.command("send --json hello").output().is_refused_with(1, "BUDGET_EXCEEDED");
    assert_eq!((world.model.requests().len(), world.read("steps")), (calls, steps));
    session.call("update --max-tokens 1000000");
    assert_contains(&session.ask("hello"), "You said");

    let spent = session.call("inspect")["usage"]["costUsd"].as_f64();
    if supports(world, "Cost and `--max-cost`") {
        session.call(&format!("update --max-cost {}", spent.expect("a cost") * 1.5));
        assert_over_budget(&turn(&session, ENDLESS), "--max-cost");
        session.call("update --max-cost 1000");
    } else {
        assert_eq!(spent, None);
        session.command("update --max-cost 1").output().is_refused(1).mentions("reports no cost");
    }

    let sleep = SleepCommand::unique();
    session.send(&format!("run: {sleep}"));
    sleep.until_running();
    session.call("update --max-turn-time 1s");
    sleep.until_gone();
    assert_contains(
        &session.command("send --wait stall").output().exits(1).to_string(),
        "--max-turn-time",
    );
}

fn a_task_that_reaches_a_limit_fails(world: &World) {
    let daemon = world.daemon();
    run(world, &daemon, "-p --max-tokens 400")
        .arg(ENDLESS)
        .output()
        .exits(1)
        .mentions("--max-tokens");
    assert_contains(&world.read("steps"), "step");

    let json = run(world, &daemon, "--mode json --max-tokens 400").arg(ENDLESS).output();
    assert!(!json.is_success(), "{json}");
    let reports_late = matches!(world.agent, Agent::Codex | Agent::Gemini);
    json.mentions(if reports_late { "reports no tokens during a turn" } else { "BUDGET_EXCEEDED" });
}
