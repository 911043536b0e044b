//! The manifests in `deploy/`, run by `podman kube play` with MinIO and the real `pi`.

mod cluster;
mod pod;

use std::{net::TcpListener, time::Duration};

use agentd_client::v1::{
    CreateSessionRequest, Mode, Network, Policy, RestoreSessionRequest, SendMessageRequest, State,
};
use agentd_tests::model::{TOOL_REPORT, answer};
use agentd_tests::{Minio, World, eventually};

use self::cluster::{Cluster, TOKEN};

const REFERENCE: &str = "hs1_kubernetes";

fn message(text: &str, wait: bool) -> SendMessageRequest {
    let r#ref = REFERENCE.into();
    let text = text.to_owned();
    SendMessageRequest { r#ref, idempotency_key: text.clone(), text, wait, ..Default::default() }
}

#[test]
fn a_session_sleeps_in_one_pod_and_wakes_in_another() {
    let world = World::on_s3();
    let cluster = Cluster::new(&world);

    let first = cluster.play("first");
    let facts =
        "head -zn1 /proc/1/cmdline | tr '\\0' '\n'; id -u; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status
        test ! -e /usr/local/bin/agentd; grep -c ' / [a-z]* ro,' /proc/mounts";
    first.shell(facts).prints(
        "/opt/agentd/agentd\n10001\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n1\n",
    );
    let spy = "cat /run/agentd/token/token /run/agentd/tls/tls.key /proc/1/environ 2>&1 | tr -d '\\0'; env";
    let unconfined = first.shell(spy).succeeds().text();

    // It has a task from the start, so it cannot sleep too early.
    let task = format!("run: ({spy}) >seen; echo kept >note");
    let request = CreateSessionRequest {
        r#ref: REFERENCE.into(),
        mode: Mode::Rpc.into(),
        task: Some(task.clone()),
        idle_timeout: Duration::from_millis(500).try_into().ok(),
        ..Default::default()
    };
    first.call(async |daemon| daemon.create_session(request).await);
    first.until_succeeded();
    drop(first);

    let second = cluster.play("second");
    second.shell("find /var/lib/agentd -name note").prints("");
    let session = second.call(async |daemon| daemon.get_session(REFERENCE).await);
    assert_eq!((session.state(), session.owner.as_str()), (State::Hibernated, ""));
    // The model holds the second message, which keeps the session awake.
    let read = "run: pwd; cat note seen";
    let reply = second.call(async |daemon| {
        daemon.send_message(message(read, false)).await?;
        daemon.send_message(message("stall", false)).await?;
        daemon.send_message(message(read, true)).await
    });
    let report = reply.answer;
    assert!(
        report.starts_with(&format!(
            "{TOOL_REPORT}/var/lib/agentd/state/workspaces/hs1_kubernetes\nkept\n"
        )),
        "{report}"
    );
    // The daemon's user can read the secrets. The agent, who is the same user, cannot.
    for secret in [TOKEN, "PRIVATE KEY", Minio::SECRET_KEY] {
        assert!(unconfined.contains(secret) && !report.contains(secret), "{secret}: {report}");
    }
    assert_eq!(world.model.request_for("stall").earlier, [task.as_str(), read]);

    // The restart policy starts a new daemon, which takes the turn up with no call from outside.
    second.crash();
    let stalls =
        || world.model.requests().iter().filter(|request| request.message == "stall").count();
    eventually("the message is delivered again", || stalls() == 2);

    // A lost node: the pod is killed and its volumes go, with no last checkpoint.
    drop(second);
    let third = cluster.play("third");
    let request =
        RestoreSessionRequest { r#ref: REFERENCE.into(), take_over: true, ..Default::default() };
    third.call(async |daemon| daemon.restore_session(request).await);
    eventually("the message is delivered a third time", || stalls() == 3);
    world.model.release();
    third.until_succeeded();
    drop(third);

    let daemon = world.daemon();
    let retired = daemon.session(REFERENCE).history_of("messageRetired");
    assert_eq!(retired.last().unwrap()["answer"], answer("stall", 2));
}

#[test]
fn a_list_of_hosts_is_enforced_in_a_restricted_pod() {
    let world = World::on_s3();
    let cluster = Cluster::new(&world);
    let pod = cluster.play("only");
    let canary = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = canary.local_addr().unwrap().port();
    let attempts = format!(
        "for kind in tcp udp; do bash -c \": >/dev/$kind/127.0.0.1/{port}\" 2>/dev/null && echo open || echo shut; done"
    );
    pod.shell(&attempts).prints("open\nopen\n");

    let policy = Policy { network: Network::Off.into(), ..Default::default() };
    let request = CreateSessionRequest {
        r#ref: REFERENCE.into(),
        mode: Mode::Rpc.into(),
        policy: Some(policy),
        ..Default::default()
    };
    let reply = pod.call(async |daemon| {
        daemon.create_session(request).await?;
        daemon.send_message(message(&format!("run: {attempts}"), true)).await
    });
    assert!(reply.answer.starts_with(&format!("{TOOL_REPORT}shut\nshut")), "{}", reply.answer);
}
