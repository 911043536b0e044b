//! `grpcurl`, which knows the API only through reflection.

use agentd_tests::World;

use super::tool;

#[test]
fn grpcurl_lists_describes_and_calls_through_reflection() {
    let world = World::new();
    let daemon = world.daemon();
    let anonymous = world.program(tool("bin/grpcurl")).arg("-plaintext");
    let header = format!("authorization: Bearer {}", daemon.token);
    let grpcurl = anonymous.clone().arg("-H").arg(&header);
    let ask = |words: &str| grpcurl.clone().arg(&daemon.tcp_address).words(words).output();
    let call = |method: &str, request: &str| {
        let grpcurl = grpcurl.clone().arg("-d").arg(request).arg(&daemon.tcp_address);
        grpcurl.arg(format!("agentd.v1.SessionService/{method}")).output()
    };

    let services = ask("list").succeeds().text();
    for name in ["Agent", "Checkpoint", "Daemon", "Exec", "File", "Git", "Session"] {
        assert!(services.contains(&format!("agentd.v1.{name}Service\n")), "{services}");
    }
    // With no symbol it resolves every service.
    let described = ask("describe").succeeds().text();
    assert!(described.contains("rpc SendMessage ("), "{described}");
    let described = ask("describe agentd.v1.SendMessageRequest").succeeds().text();
    assert!(described.contains("string idempotency_key = 3;"), "{described}");

    // A command is bytes, which JSON has in base64: this is `cat`.
    let request =
        r#"{"ref": "hs1_grpcurl01", "mode": "MODE_PRINT", "command": ["Y2F0"], "task": "hi"}"#;
    assert_eq!(call("CreateSession", request).json()["session"]["ref"], "hs1_grpcurl01");
    let events = call("Attach", r#"{"ref": "hs1_grpcurl01", "follow": true}"#).succeeds().text();
    assert!(events.contains(r#""stdout": "aGk"#) && events.contains("exited"), "{events}");
    let missing = call("GetSession", r#"{"ref": "hs1_missing01"}"#);
    missing.mentions("Code: NotFound").mentions("SESSION_NOT_FOUND");

    anonymous.clone().arg(&daemon.tcp_address).arg("list").output().mentions("Unauthenticated");
    // This time only the reflection request has the token, and the call itself has none.
    let anonymous = anonymous.arg("-reflect-header").arg(&header).arg(&daemon.tcp_address);
    let health = anonymous.clone().arg("grpc.health.v1.Health/Check").output();
    assert_eq!(health.json()["status"], "SERVING");
    let refused = anonymous.arg("agentd.v1.SessionService/ListSessions").output();
    refused.mentions("Code: Unauthenticated").mentions("AUTH_REQUIRED");
}
