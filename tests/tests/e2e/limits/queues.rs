//! How much may wait, or run at once.

use std::net::TcpListener;

use agentd_client::v1::session_service_client::SessionServiceClient;
use agentd_client::v1::{
    CreateCheckpointRequest, CreateSessionRequest, ListSessionsRequest, MakeDirectoryRequest, Mode,
    StartExecRequest, WriteInputRequest,
};
use agentd_tests::grpc::{channel, request};
use agentd_tests::{Session, eventually};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::rig::{READY, Rig};
use super::row::{Outcome, of_call, of_status, refused};
use super::{MIB, text};

fn until(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.05; done")
}

/// Makes calls of `WriteInput`, which the client library would cut up and put in order.
fn writer(
    rig: &Rig,
    session: &Session,
) -> impl Fn(String) -> std::pin::Pin<Box<dyn Future<Output = Outcome> + Send>> + use<> {
    let client = rig.run(async { SessionServiceClient::new(channel(&rig.daemon.unix_address)) });
    let (reference, token) = (session.reference.clone(), rig.daemon.token.clone());
    move |data| {
        let (r#ref, data, mut client) = (reference.clone(), data.into(), client.clone());
        let write = request(WriteInputRequest { r#ref, data, ..Default::default() }, Some(&token));
        Box::pin(async move { of_status(client.write_input(write).await) })
    }
}

fn exec(session: &Session, line: &str) -> StartExecRequest {
    let (r#ref, shell) = (session.reference.clone(), line.to_owned().into());
    StartExecRequest { r#ref, shell, ..Default::default() }
}

#[test]
fn one_call_too_many_is_refused_and_those_that_wait_are_served() {
    let rig = Rig::new();
    let late = |file| rig.script(&format!("{}; {READY}; exec cat >/dev/null", until(file)));
    let write = writer(&rig, &late("a"));
    let release = |file| rig.world.write(file, "");
    rig.check_queue(refused("early writes", 32), || write("{}\n".into()), || release("a"));

    let session = late("b");
    let make_directory = || {
        let (client, r#ref) = (rig.client.clone(), session.reference.clone());
        let (path, parents) = ("made".into(), true);
        let request = MakeDirectoryRequest { r#ref, path, parents, ..Default::default() };
        async move { of_call(client.make_directory(request).await) }
    };
    rig.check_queue(refused("early visits", 256), make_directory, || release("b"));

    let session = late("c");
    let checkpoint = || {
        let (client, r#ref) = (rig.client.clone(), session.reference.clone());
        let request = CreateCheckpointRequest { r#ref, ..Default::default() };
        async move { of_call(client.create_checkpoint(request).await) }
    };
    rig.check_queue(refused("checkpoints", 32), checkpoint, || release("c"));

    let deaf = format!("{}; exec cat >/dev/null", until("d"));
    let session = rig.daemon.agentd("run --mode rpc").sh(deaf).detach();
    session.events().until_state("idle");
    let write = writer(&rig, &session);
    // Each is more than a pipe holds.
    rig.check_queue(refused("unread writes", 64), || write(text(MIB / 8)), || release("d"));

    let mut health = rig.run(async { HealthClient::new(channel(&rig.daemon.unix_address)) });
    let mut watch = || rig.run(health.watch(HealthCheckRequest::default()));
    let _open: Vec<_> = (0..16).map(|_| watch().unwrap()).collect();
    refused("health calls", 16).assert_refusal(of_status(watch()));
    rig.finish();
}

#[test]
fn a_line_of_input_past_the_limit_is_dropped_and_the_next_gets_through() {
    let rig = Rig::new();
    let session = rig.script(&format!("{READY}; exec cat"));
    let write = writer(&rig, &session);
    (0..64).for_each(|_| rig.run(write(text(MIB))).unwrap());
    refused("a line", 64 * MIB).assert_refusal(rig.run(write("x\n".into())));
    rig.run(write("next\n".into())).unwrap();
    assert!(!session.attach().until_stdout("next\n").contains("xx"));
    rig.finish();
}

#[test]
fn commands_and_services_past_their_limits_never_start() {
    let rig = Rig::new();
    let start = |line: &str, background| {
        let request = StartExecRequest { background, ..exec(&rig.session, line) };
        rig.run(rig.client.start_exec(request))
    };
    let mut running = Vec::new();
    for (row, background) in [(refused("services", 16), true), (refused("commands", 128), false)] {
        while running.len() < row.limit {
            running.push(start("exec sleep 600", background).unwrap());
        }
        row.assert_refusal(of_call(start("touch started", background)));
        let listed = rig.run(rig.client.list_execs(&rig.reference())).unwrap();
        assert_eq!(listed.len(), row.limit);
    }

    for (exec, _) in &running {
        rig.run(rig.client.signal_exec(&rig.reference(), &exec.id, 9)).unwrap();
    }
    let listed = || rig.run(rig.client.list_execs(&rig.reference())).unwrap();
    eventually("all have ended", || listed().iter().all(|exec| exec.exit.is_some()));
    rig.agentd("exec REF -- test ! -e started").output().succeeds();
    assert_eq!(listed().len(), 64);
    rig.finish();
}

#[test]
fn a_long_list_is_cut_and_says_so() {
    let rig = Rig::new();
    // A list counts every scope of the store, and shows those that hold a session.
    (0..1001).for_each(|n| rig.world.write(rig.world.store.join(format!("hs1_z{n:04}/x")), ""));
    for (page_size, last) in [(0, "hs1_z0198"), (5000, "hs1_z0998")] {
        let request = ListSessionsRequest { page_size, ..Default::default() };
        assert_eq!(rig.run(rig.client.list_sessions_page(request)).unwrap().next_page_token, last);
    }

    let agents = rig.world.workspace.with_file_name("agents");
    (0..1001).for_each(|n| rig.world.write(agents.join(format!("a{n:04}.md")), "A prompt"));
    let listed = rig.agentd("agent list --json").output().json();
    assert_eq!((&listed[999]["name"], listed.get(1000)), (&"a0999".into(), None));
    rig.finish();
}

#[test]
fn calls_for_a_session_that_cannot_answer_do_not_pile_up() {
    let rig = Rig::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let create = CreateSessionRequest {
        r#ref: "hs1_cloning".into(),
        mode: Mode::Rpc.into(),
        command: vec!["cat".into()],
        repository: format!("http://{}/silent.git", server.local_addr().unwrap()),
        ..Default::default()
    };
    let client = rig.client.clone();
    let cloning = rig.run(async {
        tokio::spawn(async move { client.create_session(create).await });
        tokio::task::spawn_blocking(move || server.accept()).await.unwrap().unwrap()
    });
    let destroy = || {
        let client = rig.client.clone();
        async move {
            let destroyed = client.destroy_session("hs1_cloning").await;
            of_call(destroyed)
                .or_else(|it| if it.contains("SESSION_NOT_FOUND") { Ok(()) } else { Err(it) })
        }
    };
    rig.check_queue(refused("waiting calls", 256), destroy, || drop(cloning));
    rig.finish();
}

#[test]
fn only_the_last_writers_are_told_from_their_retries() {
    let rig = Rig::new();
    let mut client =
        rig.run(async { SessionServiceClient::new(channel(&rig.daemon.unix_address)) });
    for number in (0..=64).chain([1, 0]) {
        let (writer, data) = (number.to_string(), format!("{number}\n").into());
        let write = WriteInputRequest {
            r#ref: rig.reference(),
            writer,
            data,
            serial: 1,
            ..Default::default()
        };
        rig.run(client.write_input(request(write, Some(&rig.daemon.token)))).unwrap();
    }
    rig.session.attach().until_stdout("\n64\n0\n");
    rig.finish();
}
