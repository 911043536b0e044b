//! A `StartExec` that is sent again.

use std::time::Instant;

use agentd_proto::v1::{StartExecRequest, exec_service_client::ExecServiceClient};
use agentd_tests::grpc::{block_on, channel, request};
use tonic::{Code, Status};

use super::Sandbox;

/// Runs a command that adds its id to the file `runs`.
fn start(sandbox: &Sandbox, id: &str, first_try: Instant) -> Result<(), Status> {
    block_on(async {
        let asked = StartExecRequest {
            r#ref: sandbox.session.reference.clone(),
            id: id.into(),
            shell: format!("echo {id} >> runs").into(),
            since_first_try: first_try.elapsed().try_into().ok(),
            ..Default::default()
        };
        let mut client = ExecServiceClient::new(channel(&sandbox.daemon.unix_address));
        let mut events = client.start_exec(request(asked, Some(&sandbox.daemon.token))).await?;
        while events.get_mut().message().await?.is_some() {}
        Ok(())
    })
}

#[test]
fn a_retry_runs_a_command_once_whatever_became_of_its_sandbox() {
    let sandbox = Sandbox::new("");
    sandbox.session.hibernate();
    let asleep = Instant::now();
    sandbox.session.call("restore");
    start(&sandbox, "a", asleep).unwrap();
    start(&sandbox, "a", asleep).unwrap();

    let Sandbox { session, daemon, world } = sandbox;
    let sandbox = Sandbox { daemon: daemon.crash_and_restart(), session, world };
    assert_eq!(start(&sandbox, "a", asleep).unwrap_err().code(), Code::NotFound);

    let awake = Instant::now();
    start(&sandbox, "b", awake).unwrap();
    sandbox.session.call("hibernate --force");
    assert_eq!(start(&sandbox, "b", awake).unwrap_err().code(), Code::NotFound);
    assert_eq!(sandbox.world.read("runs"), "a\nb\n");
}
