//! Starts a command, and answers Ctrl-C while it runs.

use std::process::ExitCode;

use agentd_client::new_exec_id;
use nix::sys::signal::Signal::SIGINT;

use super::{
    foreground::{Foreground, exit_status},
    request::Start,
};
use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    exit::{BROKEN_PIPE, INTERRUPTED},
    output::exec,
    route::Daemon,
    stdio, terminal,
};

impl Start {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let mut request = self.request()?;
        let mut ctrl_c = CtrlC::listen()?;
        let reach = async {
            let given = self.reference.unwrap_or_default();
            let (daemon, session) = Daemon::reach_to_wake(globals, &given).await?;
            (request.variables, request.ambient_variables) = daemon.wake_variables(&session);
            (request.r#ref, request.id) = (session.r#ref, new_exec_id()?);
            Ok::<_, CliError>(daemon.client)
        };
        let Some(client) = ctrl_c.or(reach).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        let (reference, id) = (&request.r#ref, &request.id);
        let start =
            ctrl_c.start(client.start_exec(request.clone()), client.stop_exec(reference, id));
        let Some(((started, output), interrupted)) = start.await? else {
            return Ok(INTERRUPTED.into());
        };
        if started.background {
            if globals.json {
                stdio::print_json(exec::json(&started)).await?;
            } else {
                stdio::print(exec::receipt(&started)).await?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        let command = Foreground { client: &client, reference, id };
        if started.terminal && terminal::is_present() && !interrupted {
            return command.on_terminal(output, None).await;
        }
        let relay = async {
            match command.on_pipes(output).await? {
                Some(status) => Ok(status),
                None => {
                    client.stop_exec(reference, id).await?;
                    Ok(BROKEN_PIPE.into())
                }
            }
        };
        let signal = client.signal_exec(reference, id, SIGINT as i32);
        let stop =
            async { Ok(client.stop_exec(reference, id).await?.exit.as_ref().map(exit_status)) };
        tokio::select! {
            ending = relay => ending,
            ending = ctrl_c.escalate(interrupted, signal, stop) => ending,
        }
    }
}
