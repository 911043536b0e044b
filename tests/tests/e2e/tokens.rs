//! Token files: several tokens, expiry, and changes while the daemon runs.

use std::fs;

use agentd_tests::{Daemon, Output, Signal, World, eventually};

use crate::UNTIL_GO;

fn list(daemon: &Daemon, token: &str) -> Output {
    daemon.agentd("session list --json").env("AGENTD_TOKEN", token).output()
}

#[test]
fn each_token_in_the_file_works_until_it_expires() {
    let world = World::new();
    let daemon = world.daemon();
    let file = daemon.state_dir.join("token");
    world.write(
        &file,
        "\u{feff}# The control plane\r\nold 2020-01-01T01:00:00+01:00\r\n\r\n\
         \tdated  2999-01-01 # until the move\r\nlasting\r\n",
    );
    list(&daemon, "dated").succeeds();
    list(&daemon, "lasting").succeeds();
    list(&daemon, "old").is_refused_with(2, "AUTH_EXPIRED").mentions("2020-01-01T00:00:00Z");
    for wrong in [daemon.token.as_str(), "#", "2999-01-01"] {
        list(&daemon, wrong).is_refused_with(2, "INVALID_API_KEY");
    }
    let from_file = daemon.agentd("session list --json --token-file").arg(&file);
    from_file.clone().output().succeeds();
    world.write(&file, "old 2020-01-01\n");
    from_file.output().is_refused_with(2, "AUTH_EXPIRED");
}

#[test]
fn a_broken_or_half_written_file_keeps_the_last_good_tokens() {
    let world = World::new();
    let daemon = world.daemon();
    let file = daemon.state_dir.join("token");
    let token = daemon.token.clone();
    for (text, hopeful) in [
        ("", "x"),
        (&token[..40], &token[..40]),
        ("ne", "ne"),
        ("# next\nnew-secret 2999-0", "new-secret"),
    ] {
        world.write(&file, text);
        list(&daemon, &token).succeeds();
        list(&daemon, hopeful).is_refused_with(2, "INVALID_API_KEY");
    }
    fs::remove_file(&file).unwrap();
    list(&daemon, &token).succeeds();
    world.write(&file, "new-secret");
    list(&daemon, "new-secret").succeeds();
    list(&daemon, &token).is_refused(2);

    let log = daemon.end(Signal::SIGTERM);
    log.mentions("is empty").mentions("half written").mentions("line 2").mentions("cannot read");
    let log = String::from_utf8_lossy(&log.stderr);
    assert_eq!(log.matches("is empty").count(), 1, "{log}");
    assert!(!log.contains("new-secret") && !log.contains(&token[..40]), "{log}");
}

#[test]
fn a_swapped_kubernetes_secret_takes_effect_and_stays_hidden() {
    let world = World::new();
    // Sessions may read a toolchain's directory, just as they may read `/etc`.
    let readable = world.home.join(".rustup/toolchains");
    let volume = readable.join("secret");
    world.write(volume.with_file_name("public"), "a-token-for-all\n");
    let publish = |version: &str| {
        world.shell(&format!(
            "mkdir -p {0}; cd {0}; old=$(readlink ..data || true); mkdir ..{version}
             printf a-token-{version} >..{version}/token; chmod 400 ..{version}/token
             ln -s ..{version} ..data_tmp; mv -T ..data_tmp ..data; ln -sf ..data/token token
             [ -z \"$old\" ] || rm -rf \"./$old\"",
            volume.display()
        ))
    };
    publish("one");
    let _serve = world.agentd("serve").env("AGENTD_TOKEN_FILE", volume.join("token")).spawn();
    eventually("the daemon listens", || world.on_demand_daemon().is_some());
    let with = |token| world.agentd("session list").env("AGENTD_TOKEN", token).output();
    with("a-token-one").succeeds();

    let run = world.agentd("run -p").env("AGENTD_TOKEN_FILE", volume.join("token"));
    let files = "public secret/token secret/..two/token";
    let script = format!("{UNTIL_GO}; cd {}; cat {files}; true", readable.display());
    let earlier = run.clone().sh(format!("echo ready; {script}")).spawn();
    earlier.until_stdout("ready\n");

    publish("two");
    with("a-token-one").is_refused(2);
    with("a-token-two").succeeds();

    world.write("go", "");
    earlier.finish().prints("ready\na-token-for-all\n");
    run.clone().sh(&script).output().prints("a-token-for-all\n");
    run.arg("--no-sandbox").sh(&script).output().prints("a-token-for-all\na-token-twoa-token-two");
}

#[test]
fn an_open_call_ends_with_its_token_and_no_other_does() {
    let world = World::new();
    let daemon = world.daemon();
    let file = daemon.state_dir.join("token");
    world.write(&file, format!("{}\nexpires\nremoved\n", daemon.token));
    let script = format!("echo one; {UNTIL_GO}; echo two");
    let session = daemon.agentd("run -p").sh(script).detach();
    let attach = |token: &str| {
        let attach = session.command("attach").env("AGENTD_TOKEN", token).spawn();
        attach.until_stdout("one\n");
        attach
    };
    let [kept, expires, removed] = [&daemon.token, "expires", "removed"].map(attach);
    let busy = daemon.agentd("run --mode rpc").detach();
    let sender = busy.command("send --wait --json stall").env("AGENTD_TOKEN", "removed").spawn();
    world.model.request_for("stall");

    world.write(&file, format!("{}\nexpires 2020-01-01\n", daemon.token));
    expires.finish().exits(2).mentions("the token expired");
    removed.finish().exits(2).mentions("the token is not this daemon's");
    sender.finish().is_refused_with(2, "INVALID_API_KEY");
    world.write("go", "");
    kept.finish().prints("one\ntwo\n");
}
