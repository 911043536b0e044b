//! Starts a command, and answers Ctrl-C while it runs.

use std::{future::pending, process::ExitCode, time::Duration};

use agentd_client::{Client, ExecOutput, new_exec_id, v1};
use nix::sys::signal::Signal::SIGINT;
use tokio::time::{sleep, timeout};

use super::{
    foreground::{Foreground, exit_status},
    request::Start,
};
use crate::{
    Globals, Refusal,
    ctrl_c::{CtrlC, INTERRUPTED},
    output::exec,
    route::Daemon,
    stdio, terminal,
};

/// The exit status of a process that a closed pipe ended.
const BROKEN_PIPE: u8 = 141;
/// How long a start that is given up tries to stop its command.
const ABANDON_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the rest of the output may take after a stop. Its reader may never come back.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

impl Start {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, Refusal> {
        let mut request = self.request()?;
        let mut ctrl_c = CtrlC::listen()?;
        let reach = async {
            let given = self.reference.unwrap_or_default();
            let (daemon, session) = Daemon::reach_to_wake(globals, &given).await?;
            (request.variables, request.ambient_variables) = daemon.wake_variables(&session);
            (request.r#ref, request.id) = (session.r#ref, new_exec_id()?);
            Ok::<_, Refusal>(daemon.client)
        };
        let Some(client) = ctrl_c.or(reach).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        let Some((started, output, interrupted)) = start(&client, &request, &mut ctrl_c).await?
        else {
            return Ok(INTERRUPTED.into());
        };
        if started.background {
            let json = || exec::json(&started).to_string();
            stdio::print(if globals.json { json() } else { exec::receipt(&started) }).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let command = Foreground { client: &client, reference: &request.r#ref, id: &request.id };
        if started.terminal && terminal::is_present() && !interrupted {
            return command.on_terminal(output, None).await;
        }
        let relay = async {
            match command.on_pipes(output).await? {
                Some(status) => Ok(status),
                None => {
                    client.stop_exec(command.reference, command.id).await?;
                    Ok(BROKEN_PIPE.into())
                }
            }
        };
        tokio::select! {
            ending = relay => ending,
            ending = forward_ctrl_c(&command, ctrl_c, interrupted) => ending,
        }
    }
}

/// Also says whether Ctrl-C was pressed meanwhile, as it may be in a wake. A second press gives up.
async fn start(
    client: &Client,
    request: &v1::StartExecRequest,
    ctrl_c: &mut CtrlC,
) -> Result<Option<(v1::Exec, ExecOutput, bool)>, Refusal> {
    let mut starting = Box::pin(client.start_exec(request.clone()));
    for interrupted in [false, true] {
        if let Some((started, output)) = ctrl_c.or(&mut starting).await.transpose()? {
            return Ok(Some((started, output, interrupted)));
        }
    }
    drop(starting);
    // The command may not exist, so a failure here says nothing.
    ctrl_c.or(timeout(ABANDON_TIMEOUT, client.stop_exec(&request.r#ref, &request.id))).await;
    Ok(None)
}

/// The first Ctrl-C signals the command, the second stops it, and a third only leaves.
async fn forward_ctrl_c(
    &Foreground { client, reference, id }: &Foreground<'_>,
    mut ctrl_c: CtrlC,
    pressed_already: bool,
) -> Result<ExitCode, Refusal> {
    if !pressed_already {
        ctrl_c.pressed().await;
    }
    let signal = async {
        if let Err(error) = client.signal_exec(reference, id, SIGINT as i32).await {
            stdio::notice(Refusal::from(error)).await?;
        }
        pending::<Result<(), Refusal>>().await
    };
    ctrl_c.or(signal).await.transpose()?;
    let stop = async {
        let stopped = client.stop_exec(reference, id).await;
        sleep(DRAIN_TIMEOUT).await;
        stopped
    };
    let exit = ctrl_c.or(stop).await.transpose()?.and_then(|stopped| stopped.exit);
    Ok(exit.as_ref().map_or(INTERRUPTED.into(), exit_status))
}
