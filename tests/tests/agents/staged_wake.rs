//! An agent starts while the bulk of its workspace arrives, and nothing sees a partial tree.

#![allow(clippy::unwrap_used, reason = "the tests share functions")]

use std::fs;

use agentd_tests::{Agent, Daemon, HoldingProxy, Minio, Session, World, eventually, offline};

use crate::fixture::{assert_contains, last_event, model_has_seen, run, send, text, until_retired};
use crate::support_table::supports;

for_each_agent!(only_the_model_is_asked_before_the_bulk_has_arrived);

/// It puts a bulk into the packs of one checkpoint, which hold no other large frame.
const INSTALL: &str = "mkdir -p web/modules; head -c 20M /dev/urandom > web/modules/bulk";
const DIGEST: &str = "sha256sum web/modules/bulk";
const BULK_READ_BYTES: u64 = 900 << 10;

/// A sleeping session with a bulk, in a store whose reads of that bulk can be held.
struct Sleeper {
    session: Session,
    daemon: Daemon,
    digest: String,
    proxy: HoldingProxy,
    _minio: Minio,
}

impl Sleeper {
    fn new(world: &World, flags: &str, more_set_up: &str) -> Self {
        let minio = Minio::start();
        let proxy = HoldingProxy::start(minio.address);
        let daemon = world.daemon_on(&minio, proxy.address);
        let session = run(world, &daemon, &format!("--mode rpc {flags} --repository"))
            .arg(&world.workspace)
            .detach();
        session.ask("hello");
        let exec = |script: &str| {
            daemon.agentd("exec").arg(&session.reference).sh(script).output().succeeds().text()
        };
        exec(&format!("echo modules/ > .gitignore; {more_set_up}"));
        session.call("checkpoint");
        let digest = exec(&format!("{INSTALL}; {DIGEST}")).trim().to_owned();
        session.hibernate();
        proxy.hold_reads_over(BULK_READ_BYTES);
        Self { session, daemon, digest, proxy, _minio: minio }
    }

    /// Sends a message whose tool reads the bulk, and returns its id once the restore is held.
    fn wake(&self) -> String {
        let id = send(&self.session, &format!("run: {DIGEST}"));
        eventually("the bulk is asked for", || self.proxy.is_holding());
        id
    }

    #[track_caller]
    fn assert_tool_saw_the_bulk(&self, message: &str) {
        assert_contains(&text(&until_retired(&self.session, message)["answer"]), &self.digest);
    }

    #[track_caller]
    fn assert_agent_waits(&self, world: &World) {
        let message = self.wake();
        assert_eq!(self.session.state(), "waking");
        assert!(!self.daemon.has_children() && !model_has_seen(world, DIGEST));
        self.proxy.release();
        self.assert_tool_saw_the_bulk(&message);
    }
}

fn only_the_model_is_asked_before_the_bulk_has_arrived(world: &World) {
    let sleeper = Sleeper::new(world, "", "");
    if !supports(world, "Starts before its bulk has arrived") {
        return sleeper.assert_agent_waits(world);
    }
    let Sleeper { session, daemon, digest, proxy, .. } = &sleeper;
    let message = sleeper.wake();
    world.model.request_for(&format!("run: {DIGEST}"));
    let command = daemon.agentd("exec").arg(&session.reference).sh(DIGEST).spawn();
    let file = daemon.agentd("fs ls").arg(&session.reference).arg("web").spawn();
    let checkpoint = session.command("checkpoint --label early --json").spawn();
    assert_eq!(session.state(), "busy");
    assert!(session.history_of("toolResult").is_empty());

    proxy.release();
    sleeper.assert_tool_saw_the_bulk(&message);
    command.finish().prints(format!("{digest}\n"));
    assert!(file.finish().succeeds().text().contains("modules"));
    assert!(checkpoint.finish().succeeds().text().contains("early"));
    let checkpoints = session.call("checkpoints");
    let early = checkpoints.as_array().unwrap().iter().find(|one| one["label"] == "early").unwrap();
    assert!(early["bytes"].as_u64().unwrap() > 20 << 20, "{early}");
}

#[test]
fn an_agent_with_hooks_waits_for_the_bulk_even_if_git_ignores_them() {
    offline(Agent::Claude, |world| {
        let hooks =
            r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#;
        let set_up = format!(
            "echo .claude >> .gitignore; mkdir .claude; echo '{hooks}' > .claude/settings.json"
        );
        Sleeper::new(world, "", &set_up).assert_agent_waits(world);
    });
}

#[test]
fn a_wake_command_waits_for_the_bulk() {
    offline(Agent::Pi, |world| Sleeper::new(world, "--on-wake true", "").assert_agent_waits(world));
}

#[test]
fn a_crash_before_the_bulk_has_arrived_saves_no_partial_tree() {
    offline(Agent::Pi, |world| {
        let mut sleeper = Sleeper::new(world, "", "");
        let message = sleeper.wake();
        world.model.request_for(&format!("run: {DIGEST}"));
        sleeper.daemon = sleeper.daemon.crash_and_restart();
        sleeper.session = sleeper.session.on(&sleeper.daemon);
        sleeper.proxy.release();
        sleeper.assert_tool_saw_the_bulk(&message);
        assert!(!sleeper.session.call("checkpoints").to_string().contains("unsaved"));
    });
}

#[test]
fn a_session_that_is_put_to_sleep_before_its_bulk_has_arrived_keeps_it() {
    offline(Agent::Pi, |world| {
        let sleeper = Sleeper::new(world, "", "");
        sleeper.wake();
        world.model.request_for(&format!("run: {DIGEST}"));
        let hibernate = sleeper.session.command("hibernate --force").spawn();
        sleeper.proxy.release();
        hibernate.finish().succeeds();
        sleeper.assert_tool_saw_the_bulk(&send(&sleeper.session, &format!("run: {DIGEST}")));
    });
}

#[test]
fn a_damaged_bulk_runs_no_tool_and_leaves_the_session_asleep_and_whole() {
    offline(Agent::Pi, |world| {
        let daemon = world.daemon();
        let session = run(world, &daemon, "--mode rpc --repository").arg(&world.workspace).detach();
        session.ask("hello");
        let install = format!("echo modules/ > .gitignore; {INSTALL}");
        daemon.agentd("exec").arg(&session.reference).sh(install).output().succeeds();
        session.hibernate();
        let checkpoints = session.call("checkpoints");
        let pack = world.shell(&format!("ls -S {:?}/layers/*/data/*.pack | head -1", world.store));
        let sound = fs::read(pack.trim()).unwrap();
        let mut damaged = sound.clone();
        damaged[sound.len() / 2] ^= 1;
        fs::write(pack.trim(), damaged).unwrap();

        let wait =
            session.command("send --wait --json").arg("run: wc -c < web/modules/bulk").output();
        wait.is_refused_with(1, "CHECKPOINT_CORRUPT");
        eventually("the session sleeps", || session.state() == "hibernated");
        assert!(session.history_of("toolResult").is_empty());
        assert_eq!(session.call("checkpoints"), checkpoints);

        fs::write(pack.trim(), sound).unwrap();
        session.ask("hello again");
        assert!(text(&last_event(&session, "toolResult")["output"]).contains("20971520"));
    });
}
