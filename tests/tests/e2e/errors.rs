//! A refusal is one line on stderr, leaves stdout empty, starts nothing and has a stated status.

use agentd_tests::World;

#[test]
fn a_missing_mode_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    for run in ["run hello", "run -- true"] {
        daemon.agentd(run).output().is_refused(1).mentions("--mode");
    }
    assert!(daemon.sessions().is_empty());
}

#[test]
fn a_usage_error_is_one_line_with_status_1() {
    let world = World::new();
    let daemon = world.daemon();
    for (words, cause) in [
        ("frobnicate", "frobnicate"),
        ("session inspect", "REF"),
        ("session inspect not-a-reference", "not-a-reference"),
        ("session signal hs1_00000000 SIGNOPE", "SIGNOPE"),
        ("run --mode telepathy", "telepathy"),
        ("run -p --idle-timeout soon hello", "soon"),
    ] {
        daemon.agentd(words).output().is_refused(1).mentions(cause);
        daemon.agentd("--json").words(words).output().is_refused(1).mentions(cause);
    }
    daemon.agentd("session list --bogus --json").output().is_refused_with(1, "INVALID_ARGUMENT");
}

#[test]
fn the_json_and_rpc_modes_refuse_in_json() {
    let world = World::new();
    let daemon = world.daemon();
    for mode in ["json", "rpc"] {
        let run = daemon.agentd("run --mode").arg(mode).words("-C no-such-directory hello");
        run.output().is_refused_with(1, "INVALID_ARGUMENT").mentions("no-such-directory");
    }
}

#[test]
fn an_unknown_profile_is_refused_with_the_known_ones() {
    let world = World::new();
    let daemon = world.daemon();
    let refused = daemon.agentd("run -p --profile nope hello").output();
    refused.is_refused(1).mentions("nope").mentions("helix").mentions("plain");
    assert!(daemon.sessions().is_empty());
}

#[test]
fn a_program_that_does_not_exist_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p -- no-such-program").output().is_refused(1).mentions("no-such-program");
    assert!(daemon.sessions().is_empty());
    daemon.until_no_children();
}

#[test]
fn an_unknown_session_is_refused_by_every_command() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.session("hs1_00000000");
    for words in
        ["inspect", "attach", "send hi", "signal INT", "stop", "checkpoint", "hibernate", "restore"]
    {
        session.command(words).output().is_refused(1).mentions(&session.reference);
        session.command(words).arg("--json").output().is_refused_with(1, "SESSION_NOT_FOUND");
    }
}

#[test]
fn only_an_rpc_session_takes_messages_and_hibernates() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run -p").sh(crate::UNTIL_GO).detach();
    for words in ["send hello --json", "hibernate --json"] {
        session.command(words).output().is_refused_with(1, "SESSION_NOT_INTERACTIVE");
    }
}

#[test]
fn a_missing_token_exits_with_3_and_a_wrong_one_with_2() {
    let world = World::new();
    let daemon = world.daemon();
    for address in [&daemon.unix_address, &daemon.tcp_address] {
        let list = daemon.agentd("session list --json").env("AGENTD_ADDR", address);
        list.clone().env("AGENTD_TOKEN", "wrong").output().is_refused_with(2, "INVALID_API_KEY");
        list.output().succeeds();
    }
    let list = daemon.agentd("session list").env("AGENTD_ADDR", &daemon.tcp_address);
    let list = list.without_env("AGENTD_TOKEN");
    list.clone().output().is_refused(3).mentions("token");
    list.arg("--json").output().is_refused_with(3, "AUTH_REQUIRED");
}
