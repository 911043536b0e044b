//! The daemon's listeners, its token and its log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use agentd_proto::v1::checkpoint_service_client::CheckpointServiceClient;
use agentd_proto::v1::daemon_service_client::DaemonServiceClient;
use agentd_proto::v1::session_service_client::SessionServiceClient;
use agentd_proto::v1::{AttachRequest, CreateCheckpointRequest};
use agentd_proto::v1::{GetDaemonRequest, ListSessionsRequest};
use agentd_tests::grpc::{block_on, channel, request};
use agentd_tests::{Signal, World};
use tonic::{Code, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

async fn reflect(address: &str, token: Option<&str>) -> Result<Vec<String>, Status> {
    let question = tokio_stream::once(ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        ..Default::default()
    });
    let mut client = ServerReflectionClient::new(channel(address));
    let mut replies = client.server_reflection_info(request(question, token)).await?.into_inner();
    match replies.message().await?.and_then(|reply| reply.message_response) {
        Some(MessageResponse::ListServicesResponse(list)) => {
            Ok(list.service.into_iter().map(|service| service.name).collect())
        }
        other => panic!("reflection answered {other:?}"),
    }
}

/// The status of a call to each service, streaming calls included.
async fn codes(address: &str, token: Option<&str>) -> [Code; 5] {
    fn code<T>(result: Result<T, Status>) -> Code {
        result.map_or_else(|status| status.code(), |_| Code::Ok)
    }
    let attach = AttachRequest { r#ref: "hs1_00000000".into(), ..Default::default() };
    let save = CreateCheckpointRequest { r#ref: "hs1_00000000".into(), ..Default::default() };
    let mut daemon = DaemonServiceClient::new(channel(address));
    let mut sessions = SessionServiceClient::new(channel(address));
    let mut checkpoints = CheckpointServiceClient::new(channel(address));
    [
        code(reflect(address, token).await),
        code(daemon.get_daemon(request(GetDaemonRequest {}, token)).await),
        code(sessions.list_sessions(request(ListSessionsRequest::default(), token)).await),
        code(sessions.attach(request(attach, token)).await),
        code(checkpoints.create_checkpoint(request(save, token)).await),
    ]
}

#[test]
fn health_needs_no_token_on_either_listener() {
    let world = World::new();
    let daemon = world.daemon();
    for address in [&daemon.unix_address, &daemon.tcp_address] {
        let reply = block_on(async {
            HealthClient::new(channel(address)).check(HealthCheckRequest::default()).await
        });
        assert_eq!(reply.unwrap().into_inner().status(), ServingStatus::Serving, "{address}");
    }
}

#[test]
fn every_other_call_needs_the_token_on_either_listener() {
    let world = World::new();
    let daemon = world.daemon();
    let truncated = &daemon.token[..daemon.token.len() - 1];
    for address in [&daemon.unix_address, &daemon.tcp_address] {
        for token in [None, Some("wrong"), Some(truncated)] {
            let codes = block_on(codes(address, token));
            assert_eq!(codes, [Code::Unauthenticated; 5], "{address} with {token:?}");
        }
        let codes = block_on(codes(address, Some(&daemon.token)));
        assert_eq!(codes, [Code::Ok, Code::Ok, Code::Ok, Code::NotFound, Code::NotFound]);
    }
}

#[test]
fn reflection_lists_the_api() {
    let world = World::new();
    let daemon = world.daemon();
    let services = block_on(reflect(&daemon.tcp_address, Some(&daemon.token))).unwrap();
    for name in ["SessionService", "CheckpointService", "DaemonService"] {
        assert!(services.contains(&format!("agentd.v1.{name}")), "{name} is not in {services:?}");
    }
}

#[test]
fn the_cli_takes_every_form_of_address_and_a_token_file() {
    let world = World::new();
    let daemon = world.daemon();
    let url = format!("http://{}", daemon.tcp_address);
    for address in [&daemon.unix_address, &daemon.tcp_address, &url] {
        let run = world.agentd("run -p --addr").arg(address);
        let run = run.arg("--token-file").arg(daemon.state_dir.join("token"));
        run.sh("echo reached").output().prints("reached\n");
    }
    assert_eq!(daemon.sessions().len(), 3);
}

#[test]
fn only_its_owner_can_read_the_token() {
    let world = World::new();
    let daemon = world.daemon();
    let mode = fs::metadata(daemon.state_dir.join("token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn secrets_stay_out_of_the_log_the_store_and_the_agents_environment() {
    let world = World::new();
    let daemon = world.daemon();
    let token = daemon.token.clone();
    let secret = "a-value-to-keep-secret";

    let environment = daemon.agentd("run -p -- env").env("KEY", secret).output();
    assert!(!environment.succeeds().text().contains(&token), "{environment}");
    assert!(!environment.text().contains(secret), "{environment}");

    let run = daemon.agentd("run --mode rpc --pass-env KEY").env("KEY", secret);
    let session = run.sh("echo ${#KEY} bytes; exec cat").detach();
    session.attach().until_stdout(format!("{} bytes", secret.len()));
    session.hibernate();

    let log = daemon.end(Signal::SIGTERM);
    let log = String::from_utf8_lossy(&log.succeeds().mentions(&session.reference).stderr);
    for value in [&token, secret] {
        assert!(!log.contains(value), "{log}");
        world.program("grep").words("-rF -e").arg(value).arg(&world.store).output().exits(1);
    }
}
