//! A `StartExec` that is sent again.

use std::time::Instant;

use agentd_proto::v1::{StartExecRequest, exec_service_client::ExecServiceClient};
use agentd_tests::grpc::{block_on, channel, request};
use tonic::{Code, Status};

use super::Fixture;

/// Runs a command that adds its id to the file `runs`.
fn start(fixture: &Fixture, id: &str, first_try: Instant) -> Result<(), Status> {
    block_on(async {
        let asked = StartExecRequest {
            r#ref: fixture.session.reference.clone(),
            id: id.into(),
            shell: format!("echo {id} >> runs").into(),
            since_first_try: first_try.elapsed().try_into().ok(),
            ..Default::default()
        };
        let mut client = ExecServiceClient::new(channel(&fixture.daemon.unix_address));
        let mut events = client.start_exec(request(asked, Some(&fixture.daemon.token))).await?;
        while events.get_mut().message().await?.is_some() {}
        Ok(())
    })
}

#[test]
fn a_retry_runs_a_command_once_whatever_became_of_its_sandbox() {
    let fixture = Fixture::new("");
    fixture.session.hibernate();
    let asleep = Instant::now();
    fixture.session.call("restore");
    start(&fixture, "a", asleep).unwrap();
    start(&fixture, "a", asleep).unwrap();

    let Fixture { session, daemon, world } = fixture;
    let fixture = Fixture { daemon: daemon.crash_and_restart(), session, world };
    assert_eq!(start(&fixture, "a", asleep).unwrap_err().code(), Code::NotFound);

    let awake = Instant::now();
    start(&fixture, "b", awake).unwrap();
    fixture.session.call("hibernate --force");
    assert_eq!(start(&fixture, "b", awake).unwrap_err().code(), Code::NotFound);
    assert_eq!(fixture.world.read("runs"), "a\nb\n");
}
