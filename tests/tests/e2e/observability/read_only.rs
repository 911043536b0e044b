//! The read-only token can read everything and can change nothing.

use agentd_proto::v1::{AttachRequest, session_service_client::SessionServiceClient};
use agentd_tests::grpc::{block_on, channel, request};
use agentd_tests::{World, eventually};
use serde_json::json;

use super::log::{json_log, only};
use crate::UNTIL_GO;

#[test]
fn the_read_only_token_reads_and_is_refused_every_change() {
    let world = World::new();
    let file = world.directory("tokens").join("read");
    let daemon =
        world.daemon_with(|serve| serve.words("--log-format json --read-token-file").arg(&file));
    let token = world.read(&file);
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.ask("hello");
    let checkpoints = session.call("checkpoints");

    for words in ["session list", "metrics", "agent list"] {
        daemon.agentd(words).env("AGENTD_TOKEN", &token).output().succeeds();
    }
    for words in ["inspect", "attach --no-follow", "checkpoints", "verify", "export -o -"] {
        session.command(words).env("AGENTD_TOKEN", &token).output().succeeds();
    }
    assert_eq!(session.call("checkpoints"), checkpoints);

    let run = daemon.agentd("run --mode json -- true").env("AGENTD_TOKEN", &token);
    run.output().is_refused_with(1, "PERMISSION_DENIED");
    let exec = daemon.agentd("exec --json").arg(&session.reference).words("-- true");
    exec.clone().env("AGENTD_TOKEN", &token).output().is_refused_with(1, "PERMISSION_DENIED");
    exec.output().succeeds();
    for words in ["send hi", "checkpoint", "hibernate", "restore", "interrupt", "stop", "destroy"] {
        let refused = session.command(words).arg("--json").env("AGENTD_TOKEN", &token).output();
        refused.is_refused_with(1, "PERMISSION_DENIED");
        session.command(words).output().succeeds();
    }

    let (text, lines) = json_log(daemon);
    assert!(!text.contains(token.trim()), "{text}");
    for (token, status) in [("read-only", "PERMISSION_DENIED"), ("main", "OK")] {
        let line = only(&lines, json!({ "method": "DestroySession", "token": token }));
        assert!(line["status"] == status && line["session"] == session.reference, "{line}");
    }
}

#[test]
fn a_read_only_client_that_stops_reading_cannot_hold_an_agent_back() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_READ_TOKEN", "looker"));
    let flood = |name: &str, size: &str| {
        let script = format!("{UNTIL_GO}; head -c {size} /dev/zero; touch {name}");
        daemon.agentd("run -p").sh(script).detach()
    };
    let held = flood("held", "24M");
    let free = flood("free", "64M");
    block_on(async {
        let mut unread = Vec::new();
        for (session, token) in [(&held, daemon.token.as_str()), (&free, "looker")] {
            let r#ref = session.reference.clone();
            let own = AttachRequest { r#ref, follow: true, owner: true, ..Default::default() };
            let mut client = SessionServiceClient::new(channel(&daemon.unix_address));
            let mut events = client.attach(request(own, Some(token))).await.unwrap().into_inner();
            events.message().await.unwrap();
            unread.push(events);
        }
        world.write("go", "");
        eventually("the agent is done", || world.workspace.join("free").exists());
        assert!(!world.workspace.join("held").exists(), "the main token holds its agent back");
    });
}

#[test]
fn the_token_comes_from_the_config_file_or_a_variable_and_no_session_can_read_it() {
    let world = World::new();
    let settings = world.directory("settings");
    world.write(settings.join("config.toml"), "read_token_file = 'read'");
    world.write(settings.join("read"), "from-the-file\n");
    let daemon = world.daemon_with(|serve| {
        let serve = serve.arg("--config").arg(settings.join("config.toml"));
        serve.env("AGENTD_READ_TOKEN", "from-the-variable")
    });
    for token in ["from-the-file", "from-the-variable"] {
        daemon.agentd("session list").env("AGENTD_TOKEN", token).output().succeeds();
        let run = daemon.agentd("run --mode json -- true").env("AGENTD_TOKEN", token);
        run.output().is_refused_with(1, "PERMISSION_DENIED");
    }

    let script = format!("cat {}/read; env", settings.display());
    let free = daemon.agentd("run -p --no-sandbox").sh(&script).output().text();
    assert!(free.contains("from-the-file") && !free.contains("from-the-variable"), "{free}");
    let confined = daemon.agentd("run -p").sh(&script).output();
    assert!(!confined.succeeds().text().contains("from-the-"), "{confined}");
    let granted = daemon.agentd("run -p --read").arg(&settings).sh(&script).output();
    assert!(!granted.text().contains("from-the-"), "{granted}");

    let same = world.agentd("serve").env("AGENTD_TOKEN", "one").env("AGENTD_READ_TOKEN", "one");
    same.output().is_refused(1).mentions("the same as the main token");
}

#[test]
fn the_read_only_token_sees_files_git_and_commands_and_wakes_nothing() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_READ_TOKEN", "looker"));
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    let call = |words: &str| daemon.agentd(&words.replace("REF", &session.reference));
    let look = |words: &str| call(words).env("AGENTD_TOKEN", "looker").output();
    for words in ["fs ls REF", "fs grep REF project", "fs status REF", "exec list REF"] {
        look(words).succeeds();
    }
    look("fs mkdir REF new --json").is_refused_with(1, "PERMISSION_DENIED");
    call("fs mkdir REF new").output().succeeds();

    session.hibernate();
    look("fs cat REF README.md").prints("# A project\n");
    look("fs status REF --json").is_refused_with(1, "SESSION_NOT_RUNNING");
    assert_eq!(session.state(), "hibernated");
    call("fs status REF").output().succeeds();
}
