//! The report is true on every kernel, which `AGENTD_LANDLOCK_ABI` imitates one level at a time.

use std::collections::BTreeSet;
use std::fs;

use agentd_tests::{Invocation, Process};
use serde_json::Value;

use super::canaries::Canaries;
use super::fixture::{ALLOWED, Fixture, TIERS, assert_denied};
use super::neighbours::{secrets, signals};

/// As root, a process limit cannot be enforced, and is refused without `--best-effort`.
const LIMITS: &str = "--max-processes 1000 --max-open-files 500 --best-effort";

fn with_landlock_abi(abi: u64) -> Fixture {
    Fixture::with(|_, launcher| launcher.env("AGENTD_LANDLOCK_ABI", abi.to_string()))
}

/// Every level at which a sandbox can start on this kernel.
fn levels() -> impl Iterator<Item = (u64, Fixture)> {
    (1..=Fixture::new().landlock_abi()).map(|abi| (abi, with_landlock_abi(abi)))
}

fn policies() -> impl Iterator<Item = String> {
    TIERS.into_iter().flat_map(|tier| {
        ["on", "off"].map(|network| format!("{tier} --network {network} {LIMITS}"))
    })
}

/// What `sandbox-exec --report` says, and what `session inspect` says.
fn reports(fixture: &Fixture, policy: &str) -> [Value; 2] {
    let [alone, run] = fixture.front_ends(policy);
    let session = fixture.daemon.session(&run.words("-- true").output().succeeds().reference());
    [alone.words("--report --json").output().json(), session.call("inspect")["confinement"].take()]
}

fn guarantees(report: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = report["guarantees"].as_array().unwrap();
    all.iter().map(|guarantee| (guarantee["name"].as_str().unwrap(), guarantee))
}

fn enforced(report: &Value) -> impl Iterator<Item = &str> {
    guarantees(report).filter(|(_, each)| each["status"] == "enforced").map(|(name, _)| name)
}

/// The tier, the ABI and the guarantees, with a missing fix read as an empty one.
fn summary<'a>(
    report: &'a Value,
    without: Option<&str>,
) -> (&'a Value, &'a Value, Vec<[&'a str; 4]>) {
    let rows =
        guarantees(report).filter(|&(name, _)| Some(name) != without).map(|(_, guarantee)| {
            ["name", "status", "reason", "fix"].map(|field| guarantee[field].as_str().unwrap_or(""))
        });
    (&report["tier"], &report["landlockAbi"], rows.collect())
}

/// The probe's actions that would break a guarantee. Every guarantee that can be reported as
/// enforced must be listed.
fn violating_actions(guarantee: &str, canaries: &Canaries, bystander: &Process) -> Vec<String> {
    let all = |actions: &[&str]| actions.iter().map(ToString::to_string).collect();
    match guarantee {
        "file-reads" => canaries.reads(),
        "file-writes" => canaries.writes(),
        "file-metadata" => vec![format!("chmod {}", canaries.file)],
        "privileges" => all(&["use-capability"]),
        "system-calls" => all(&["unshare user", "clone3 user", "io-uring", "socket uevent"]),
        "descriptors" => all(&["inherit"]),
        "signals" => signals(bystander.pid()),
        "unix-sockets" => [canaries.socket_files(), vec![canaries.abstract_socket()]].concat(),
        "other-processes" => {
            let command_line = format!("read /proc/{}/cmdline", bystander.pid());
            [secrets(bystander.pid()), vec![command_line]].concat()
        }
        "shared-devices" => vec![format!("read {}", canaries.in_shared_memory.path().display())],
        "private-tmp" => vec![format!("chmod {}", canaries.in_tmp.path().display())],
        "process-limit" => all(&["set-process-limit 1001"]),
        "resource-limits" => all(&["open-files 501", "set-file-limit 501", "set-core-limit 1"]),
        "namespaces" => ["user", "mnt", "pid", "ipc", "uts"].map(in_our_namespace).into(),
        "network" => ["tcp", "mptcp", "udp"].map(|protocol| canaries.server(protocol)).into(),
        _ => panic!("nothing checks the guarantee {guarantee:?}"),
    }
}

fn in_our_namespace(kind: &str) -> String {
    format!("in-namespace {}", fs::read_link(format!("/proc/self/ns/{kind}")).unwrap().display())
}

/// Whether the action's control needs a privilege, a kernel option or a setting. Other modules run
/// the controls of these actions.
fn has_control_elsewhere(action: &str) -> bool {
    let verbs = ["use-capability", "unshare", "clone3", "io-uring", "inherit", "mptcp"];
    verbs.iter().any(|verb| action.starts_with(verb))
}

#[test]
fn whatever_is_reported_as_enforced_holds_at_every_level() {
    for (_, fixture) in levels() {
        let canaries = Canaries::new();
        let bystander = fixture.world.program("cat").spawn();
        let mut attempted = BTreeSet::new();
        for policy in policies() {
            for (launcher, report) in
                fixture.front_ends(&policy).into_iter().zip(reports(&fixture, &policy))
            {
                let actions: Vec<String> = enforced(&report)
                    .flat_map(|name| violating_actions(name, &canaries, &bystander))
                    .collect();
                assert_denied(launcher, &actions);
                attempted.extend(actions);
            }
        }
        for action in attempted.iter().filter(|action| !has_control_elsewhere(action)) {
            assert_eq!(fixture.control(action), ALLOWED, "the control of {action:?}");
        }
    }
}

#[test]
fn each_level_reports_what_it_adds_and_how_to_close_the_rest() {
    for (abi, fixture) in levels() {
        let [alone, _] = fixture.front_ends("--namespaces off --network off --report --json");
        let report = alone.output().json();
        assert!(report["tier"] == "base" && report["landlockAbi"] == abi, "{report}");
        for (name, since) in
            [("file-writes", 1), ("network", 1), ("signals", 6), ("unix-sockets", 9)]
        {
            assert_eq!(
                enforced(&report).any(|guarantee| guarantee == name),
                abi >= since,
                "{name}: {report}"
            );
        }
        for (_, guarantee) in guarantees(&report) {
            let says = |field: &str| guarantee[field].as_str().is_some_and(|text| !text.is_empty());
            assert!(says("reason"), "{guarantee}");
            assert_eq!(says("fix"), guarantee["status"] != "enforced", "{guarantee}");
        }
    }
}

#[test]
fn sandbox_exec_and_session_inspect_give_the_same_report_at_every_level() {
    for (abi, fixture) in levels() {
        for policy in policies().chain(["--no-sandbox".into()]) {
            let [alone, inspected] = reports(&fixture, &policy);
            // Only `sandbox-exec` shares its caller's process group, which no namespace hides.
            let differing = (abi < 6 && alone["tier"] == "namespace").then_some("signals");
            let [alone, inspected] = [&alone, &inspected].map(|report| summary(report, differing));
            assert_eq!(alone, inspected, "ABI {abi}, {policy}");
        }
    }
}

#[test]
fn ordinary_work_runs_at_every_level() {
    let script = r#"set -e; mkdir a b; echo old > a/file; echo new > a/file; mv a/file b
        echo > /dev/null; echo > /dev/stderr; echo > ~/file; rm "$(mktemp)"; exec 3<> /dev/ptmx
        sleep 60 & kill $!; git add b
        git -c user.name=Agent -c user.email=agent@example.com commit -qm Work --allow-empty
        git show HEAD:b/file; rm -r a b"#;
    for (_, fixture) in levels() {
        for launcher in fixture.launchers("") {
            launcher.sh(script).output().prints("new\n");
        }
    }
}

#[test]
fn without_landlock_every_policy_is_refused_and_no_sandbox_promises_nothing() {
    let fixture = with_landlock_abi(0);
    let touch = |launcher: Invocation| launcher.words("--json -- touch ran").output();
    for launcher in fixture.launchers("").chain(fixture.launchers("--best-effort")) {
        touch(launcher).is_refused_with(1, "CONFINEMENT_UNAVAILABLE").mentions("Landlock");
    }
    assert!(!fixture.world.workspace.join("ran").exists());

    let [alone, inspected] = reports(&fixture, "--no-sandbox");
    assert_eq!(alone, inspected);
    assert_eq!(alone["tier"], "none");
    assert!(guarantees(&alone).all(|(_, each)| each["status"] == "unavailable"), "{alone}");
}

#[test]
fn a_missing_policy_path_is_refused_in_every_tier() {
    let fixture = Fixture::new();
    for policy in ["--read no-such-path", "--write no-such-path --best-effort"] {
        for launcher in fixture.launchers(policy) {
            let refused = launcher.words("--json -- touch ran").output();
            refused.is_refused_with(1, "INVALID_ARGUMENT").mentions("no-such-path");
        }
    }
    assert!(!fixture.world.workspace.join("ran").exists());
}

#[test]
fn both_reports_spell_a_missing_fix_alike() {
    let [alone, inspected] = reports(&Fixture::new(), "--namespaces off");
    assert_eq!(alone, inspected);
}
