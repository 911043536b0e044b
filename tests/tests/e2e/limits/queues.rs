//! How much may wait, or run at once.

use std::net::TcpListener;

use agentd_client::v1::session_service_client::SessionServiceClient;
use agentd_client::v1::{
    CreateCheckpointRequest, CreateSessionRequest, ListSessionsRequest, MakeDirectoryRequest, Mode,
    SessionFilter, StartExecRequest, WriteInputRequest,
};
use agentd_tests::grpc::{channel, request};
use agentd_tests::{Session, eventually};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::fixture::{Fixture, READY};
use super::limit::{AttemptResult, outcome_of_call, outcome_of_status, refused};
use super::{MIB, text};

fn until(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.05; done")
}

/// Calls `WriteInput` directly, because the client library would split the input and order the
/// calls.
fn writer(
    fixture: &Fixture,
    session: &Session,
) -> impl Fn(String) -> std::pin::Pin<Box<dyn Future<Output = AttemptResult> + Send>> + use<> {
    let client =
        fixture.run(async { SessionServiceClient::new(channel(&fixture.daemon.unix_address)) });
    let reference = session.reference.clone();
    let token = fixture.daemon.token.clone();
    move |data| {
        let r#ref = reference.clone();
        let data = data.into();
        let mut client = client.clone();
        let write = request(WriteInputRequest { r#ref, data, ..Default::default() }, Some(&token));
        Box::pin(async move { outcome_of_status(client.write_input(write).await) })
    }
}

fn exec(session: &Session, line: &str) -> StartExecRequest {
    let r#ref = session.reference.clone();
    let shell = line.to_owned().into();
    StartExecRequest { r#ref, shell, ..Default::default() }
}

#[test]
fn one_call_too_many_is_refused_and_those_that_wait_are_served() {
    let fixture = Fixture::new();
    let late = |file| fixture.script(&format!("{}; {READY}; exec cat >/dev/null", until(file)));
    let write = writer(&fixture, &late("a"));
    let release = |file| fixture.world.write(file, "");
    fixture.check_queue(refused("early writes", 32), || write("{}\n".into()), || release("a"));

    let session = late("b");
    let make_directory = || {
        let client = fixture.client.clone();
        let r#ref = session.reference.clone();
        let path = "made".into();
        let parents = true;
        let request = MakeDirectoryRequest { r#ref, path, parents, ..Default::default() };
        async move { outcome_of_call(client.make_directory(request).await) }
    };
    fixture.check_queue(refused("early file changes", 256), make_directory, || release("b"));

    let session = late("c");
    let checkpoint = || {
        let client = fixture.client.clone();
        let r#ref = session.reference.clone();
        let request = CreateCheckpointRequest { r#ref, ..Default::default() };
        async move { outcome_of_call(client.create_checkpoint(request).await) }
    };
    fixture.check_queue(refused("checkpoints", 32), checkpoint, || release("c"));

    let deaf = format!("{}; exec cat >/dev/null", until("d"));
    let session = fixture.daemon.agentd("run --mode rpc").sh(deaf).detach();
    session.events().until_state("idle");
    let write = writer(&fixture, &session);
    // Each write is larger than a pipe's buffer.
    fixture.check_queue(refused("unread writes", 64), || write(text(MIB / 8)), || release("d"));

    let mut health =
        fixture.run(async { HealthClient::new(channel(&fixture.daemon.unix_address)) });
    let mut watch = || fixture.run(health.watch(HealthCheckRequest::default()));
    let _open: Vec<_> = (0..16).map(|_| watch().unwrap()).collect();
    refused("health calls", 16).assert_refusal(outcome_of_status(watch()));
    fixture.finish();
}

#[test]
fn a_line_of_input_past_the_limit_is_dropped_and_the_next_gets_through() {
    let fixture = Fixture::new();
    let session = fixture.script(&format!("{READY}; exec cat"));
    let write = writer(&fixture, &session);
    (0..64).for_each(|_| fixture.run(write(text(MIB))).unwrap());
    refused("a line", 64 * MIB).assert_refusal(fixture.run(write("x\n".into())));
    fixture.run(write("next\n".into())).unwrap();
    assert!(!session.attach().until_stdout("next\n").contains("xx"));
    fixture.finish();
}

#[test]
fn commands_and_services_past_their_limits_never_start() {
    let fixture = Fixture::new();
    let start = |line: &str, background| {
        let request = StartExecRequest { background, ..exec(&fixture.session, line) };
        fixture.run(fixture.client.start_exec(request))
    };
    let mut running = Vec::new();
    for (limit, background) in [(refused("services", 16), true), (refused("commands", 128), false)]
    {
        while running.len() < limit.maximum {
            running.push(start("exec sleep 600", background).unwrap());
        }
        limit.assert_refusal(outcome_of_call(start("touch started", background)));
        let listed = fixture.run(fixture.client.list_execs(&fixture.reference())).unwrap();
        assert_eq!(listed.len(), limit.maximum);
    }

    for (exec, _) in &running {
        fixture.run(fixture.client.signal_exec(&fixture.reference(), &exec.id, 9)).unwrap();
    }
    let listed = || fixture.run(fixture.client.list_execs(&fixture.reference())).unwrap();
    eventually("all have ended", || listed().iter().all(|exec| exec.exit.is_some()));
    fixture.agentd("exec REF -- test ! -e started").output().succeeds();
    assert_eq!(listed().len(), 64);
    fixture.finish();
}

#[test]
fn a_long_list_is_cut_and_says_so() {
    let fixture = Fixture::new();
    // With a prefix, the limit counts every name in the store, even one that holds no session.
    (0..1001)
        .for_each(|n| fixture.world.write(fixture.world.store.join(format!("hs1_z{n:04}/x")), ""));
    for (page_size, last) in [(0, "hs1_z0198"), (5000, "hs1_z0998")] {
        let request = ListSessionsRequest {
            page_size,
            filter: Some(SessionFilter { prefix: "hs1_".into(), ..Default::default() }),
            ..Default::default()
        };
        assert_eq!(
            fixture.run(fixture.client.list_sessions_page(request)).unwrap().next_page_token,
            last
        );
    }

    let agents = fixture.world.workspace.with_file_name("agents");
    (0..1001).for_each(|n| fixture.world.write(agents.join(format!("a{n:04}.md")), "A prompt"));
    let listed = fixture.agentd("agent list --json").output().json();
    assert_eq!((&listed[999]["name"], listed.get(1000)), (&"a0999".into(), None));
    fixture.finish();
}

#[test]
fn calls_for_a_session_that_cannot_answer_do_not_pile_up() {
    let fixture = Fixture::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let create = CreateSessionRequest {
        r#ref: "hs1_cloning".into(),
        mode: Mode::Rpc.into(),
        command: vec!["cat".into()],
        repository: format!("http://{}/silent.git", server.local_addr().unwrap()),
        ..Default::default()
    };
    let client = fixture.client.clone();
    let cloning = fixture.run(async {
        tokio::spawn(async move { client.create_session(create).await });
        tokio::task::spawn_blocking(move || server.accept()).await.unwrap().unwrap()
    });
    let destroy = || {
        let client = fixture.client.clone();
        async move {
            let destroyed = client.destroy_session("hs1_cloning").await;
            outcome_of_call(destroyed).or_else(|error| {
                if error.contains("SESSION_NOT_FOUND") { Ok(()) } else { Err(error) }
            })
        }
    };
    fixture.check_queue(refused("waiting calls", 256), destroy, || drop(cloning));
    fixture.finish();
}

#[test]
fn retries_are_recognised_only_for_the_most_recent_writers() {
    let fixture = Fixture::new();
    let mut client =
        fixture.run(async { SessionServiceClient::new(channel(&fixture.daemon.unix_address)) });
    for number in (0..=64).chain([1, 0]) {
        let writer = number.to_string();
        let data = format!("{number}\n").into();
        let write = WriteInputRequest {
            r#ref: fixture.reference(),
            writer,
            data,
            serial: 1,
            ..Default::default()
        };
        fixture.run(client.write_input(request(write, Some(&fixture.daemon.token)))).unwrap();
    }
    fixture.session.attach().until_stdout("\n64\n0\n");
    fixture.finish();
}
