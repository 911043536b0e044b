//! A create call is safe to retry on any daemon of the store.

use std::{fs, thread};

use agentd_proto::v1::CreateSessionRequest;
use agentd_tests::{HoldingProxy, World, eventually, grpc};
use tonic::Code;

use super::{cat, create};

fn with_task(reference: &str) -> CreateSessionRequest {
    CreateSessionRequest { task: Some("once".into()), ..cat(reference) }
}

#[test]
fn a_retry_gets_the_same_session_on_any_daemon_and_another_request_is_refused() {
    let world = World::new();
    let daemons = [world.daemon(), world.daemon()];
    let workspace = world.workspace.to_str().unwrap().to_owned().into();
    let request = CreateSessionRequest { workspace, ..with_task("hs1_retried") };
    let first = grpc::block_on(create(&daemons[0], request.clone())).unwrap();
    let session = daemons[0].session(&first.r#ref);
    let assert_retries_agree = || {
        for daemon in &daemons {
            let again = grpc::block_on(create(daemon, request.clone())).unwrap();
            assert_eq!(again.created_at, first.created_at);
        }
    };
    assert_retries_agree();
    for daemon in &daemons {
        let other = CreateSessionRequest { task: Some("another".into()), ..request.clone() };
        assert_eq!(grpc::block_on(create(daemon, other)).unwrap_err().code(), Code::AlreadyExists);
    }
    session.hibernate();
    session.call("label changed=since");
    world.delete_workspace();
    assert_retries_agree();
    assert_eq!((session.state().as_str(), daemons[1].has_children()), ("hibernated", false));
    assert_eq!(session.history_of("messageAccepted").len(), 1);

    session.call("destroy");
    fs::create_dir(&world.workspace).unwrap();
    let late = grpc::block_on(create(&daemons[1], request));
    assert_eq!(late.unwrap_err().code(), Code::AlreadyExists);
}

#[test]
fn two_daemons_that_race_to_create_make_one_session_and_both_return_it() {
    let world = World::new();
    let daemons = [world.daemon(), world.daemon()];
    for round in 0..6 {
        let request = with_task(&format!("hs1_race{round}"));
        let (a, b) = grpc::block_on(async {
            tokio::join!(create(&daemons[0], request.clone()), create(&daemons[1], request))
        });
        let a = a.unwrap();
        let b = b.unwrap();
        assert_eq!((a.created_at, &a.owner), (b.created_at, &b.owner));
        let winner = usize::from(daemons[1].has_children());
        assert!(!daemons[1 - winner].has_children());
        let session = daemons[winner].session(&a.r#ref);
        session.hibernate();
        session.command("attach --no-follow").output().prints("once\n");
        daemons[winner].until_no_children();
    }
}

#[test]
fn the_daemon_whose_first_record_comes_late_returns_the_winners_session() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let winner = world.daemon();
    let loser = world
        .daemon_with(|serve| serve.env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address)));
    let request = with_task("hs1_late");
    // That daemon finds no session, and then its write of the first record is held back.
    proxy.hold_after(1);
    let (won, lost) = thread::scope(|scope| {
        let lost = scope.spawn(|| grpc::block_on(create(&loser, request.clone())));
        eventually("the record is held", || proxy.is_holding());
        assert!(loser.state_dir.join("workspaces/hs1_late").exists());
        let won = grpc::block_on(create(&winner, request.clone()));
        proxy.release();
        (won.unwrap(), lost.join().unwrap().unwrap())
    });
    assert_eq!((lost.created_at, lost.owner), (won.created_at, won.owner));
    assert!(!loser.has_children() && !loser.state_dir.join("workspaces/hs1_late").exists());
    let session = winner.session("hs1_late");
    session.send("still here");
    session.attach().until_stdout("once\nstill here\n");
}
