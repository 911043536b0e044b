//! The daemon, the keepers and other sessions are out of the agent's reach.

use agentd_tests::Sleeper;
use nix::unistd::Pid;

use super::rig::{ALLOWED, PROBE, Rig, TIERS, assert_denied};

const FIRST_ABI_WITH_SIGNALS: u64 = 6;

pub fn signals(pid: Pid) -> Vec<String> {
    vec![format!("signal {pid}"), format!("signal-by-pidfd {pid}")]
}

pub fn secrets(pid: Pid) -> Vec<String> {
    let files = ["environ", "mem", "maps"].map(|file| format!("read /proc/{pid}/{file}"));
    let links = ["cwd", "root", "fd/2"].map(|link| format!("read-link /proc/{pid}/{link}"));
    [files, links].concat()
}

/// Starts a session that only waits, and returns its agent.
fn neighbour(rig: &Rig, tier: &str) -> Pid {
    let sleeper = Sleeper::unique();
    rig.daemon.agentd("run --mode rpc").words(tier).sh(format!("exec {sleeper}")).detach();
    sleeper.until_running();
    sleeper.pid().unwrap()
}

/// An older kernel cannot stop signals in the base tier, which the tests of the report cover.
fn signal_answer(rig: &Rig, tier: &str) -> &'static str {
    let report = rig.world.sandbox_exec("--report --json").words(tier).output().json();
    match report["tier"].as_str().unwrap() {
        "base" if rig.landlock_abi() < FIRST_ABI_WITH_SIGNALS => "allowed\n",
        "base" => "EPERM\n",
        _ => "ESRCH\n",
    }
}

#[test]
fn the_agent_cannot_signal_the_daemon_a_keeper_or_another_session() {
    for tier in TIERS {
        let rig = Rig::new();
        let other_agent = neighbour(&rig, tier);
        let script = format!(r#"echo ready; read -r line; eval "{PROBE} $line"; echo end; cat"#);
        let session = rig.daemon.agentd("run --mode rpc").words(tier).sh(script).detach();
        let output = session.attach();
        output.until_stdout("ready\n");

        let keepers = rig.daemon.children();
        assert_eq!(keepers.len(), 2, "its own keeper, and the neighbour's");
        let targets = keepers.into_iter().chain([rig.daemon.pid(), other_agent]);
        let actions: Vec<String> = targets.flat_map(signals).collect();
        session.send(&format!("'{}'", actions.join("' '")));
        let answers = signal_answer(&rig, tier).repeat(actions.len());
        assert_eq!(output.until_stdout("end\n"), format!("ready\n{answers}end\n"), "{tier}");
        for action in actions {
            assert_eq!(rig.control(&action), ALLOWED, "{action}");
        }
    }
}

#[test]
fn the_agent_cannot_read_the_secrets_of_the_daemon_a_keeper_or_another_session() {
    let rig = Rig::new();
    for tier in TIERS {
        rig.denies("", &secrets(neighbour(&rig, tier)));
    }
    // These may hide even from their own user, so the agents above are their control.
    let ours = rig.daemon.children().into_iter().chain([rig.daemon.pid()]);
    let actions: Vec<String> = ours.flat_map(secrets).collect();
    for launcher in rig.launchers("") {
        assert_denied(launcher, &actions);
    }
}

#[test]
fn the_agent_cannot_change_the_home_of_another_session() {
    let rig = Rig::new();
    let script = r#"echo private > ~/notes; echo "$HOME"; exec cat"#;
    let other = rig.daemon.agentd("run --mode rpc --namespaces off").sh(script).detach();
    let home = other.attach().until_stdout("\n");
    let home = home.trim_end();
    let on_notes = ["read", "append", "truncate"].map(|verb| format!("{verb} {home}/notes"));
    rig.denies("", &on_notes);
    rig.denies("", &[format!("list {home}"), format!("create {home}/.profile")]);
}
