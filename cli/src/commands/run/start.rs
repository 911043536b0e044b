//! Creates the session of `run`, and then either detaches or stays in the foreground.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use agentd_client::{
    new_reference,
    v1::{CreateSessionRequest, Session, create_session_request::Definition},
};
use agentd_gateway::{Daemon, NewSandbox, variables};
use serde_json::json;

use super::{Run, foreground::ForegroundAgent, sandbox::add_container_note};
use crate::{
    CliError, Globals,
    ctrl_c::{CtrlC, Started},
    exit::INTERRUPTED,
    output::{enum_name, text},
    stdio, terminal,
};

/// The variables in which a daemon looks for the token to clone with.
const GIT_TOKEN_VARIABLES: [&str; 3] = ["AGENTD_GIT_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"];

pub async fn run(arguments: Run, globals: &Globals) -> Result<ExitCode, CliError> {
    let stdin_is_terminal = io::stdin().is_terminal();
    let mut request = arguments.request(stdin_is_terminal)?;
    let sandbox = arguments.sandbox.sandbox(&request)?;
    let mut ctrl_c = CtrlC::listen()?;
    let Some(daemon) = ctrl_c.unless_pressed(Daemon::connect(globals)).await.transpose()? else {
        return Ok(INTERRUPTED.into());
    };
    request.r#ref = new_reference()?;
    let sandbox = match sandbox {
        Some(sandbox) => Some(NewSandbox::prepare(&daemon, sandbox, &mut request).await?),
        None => None,
    };
    let mut started =
        create_session(&arguments, &daemon, sandbox.as_ref(), &mut request, &mut ctrl_c).await;
    if let Some(sandbox) = &sandbox
        && matches!(started, Ok(None) | Err(_))
    {
        sandbox.roll_back().await;
        started = started.map_err(|error| add_container_note(error, &request));
    }
    let Some(Started { value: (daemon, session), interrupted }) = started? else {
        return Ok(INTERRUPTED.into());
    };

    let is_versioned = matches!(request.definition, Some(Definition::ManagedAgent(_)));
    let receipt = is_versioned.then(|| receipt(&session));
    if arguments.detach {
        if let Some(receipt) = &receipt {
            stdio::print_stderr(receipt).await?;
        }
        stdio::print(session.r#ref).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let foreground = ForegroundAgent { daemon: &daemon, session: &session, request: &request };
    if request.terminal.is_some() && terminal::is_interactive() && !interrupted {
        stdio::print_stderr(&session.r#ref).await?;
        return foreground.relay_terminal().await;
    }
    let relay = async {
        stdio::print_stderr(receipt.as_ref().unwrap_or(&session.r#ref)).await?;
        foreground.relay().await
    };
    tokio::select! {
        status = relay => status,
        status = foreground.forward_ctrl_c(ctrl_c, interrupted) => status,
    }
}

/// Starts the sandbox, if there is one, and creates the session. Returns the session with the
/// daemon that holds it, or `None` if Ctrl-C abandoned the start.
async fn create_session(
    arguments: &Run,
    daemon: &Daemon,
    sandbox: Option<&NewSandbox>,
    request: &mut CreateSessionRequest,
    ctrl_c: &mut CtrlC,
) -> Result<Option<Started<(Daemon, Session)>>, CliError> {
    let daemon = match sandbox {
        Some(sandbox) => ctrl_c.unless_pressed(sandbox.start()).await.transpose()?,
        None => Some(daemon.clone()),
    };
    let Some(daemon) = daemon else { return Ok(None) };
    add_ambient_variables(request, &daemon);
    let client = &daemon.client;
    let created = ctrl_c
        .wait_for_start(client.create_session(request.clone()), client.stop_session(&request.r#ref))
        .await?;
    let Some(Started { value: session, interrupted }) = created else { return Ok(None) };
    // If the mode was left to the agent definition, this is the first moment that it is known.
    let can_read_stdin = !io::stdin().is_terminal() && !arguments.detach;
    let has_task = request.task.is_some();
    if let Err(error) = arguments.task.check(session.mode(), has_task, can_read_stdin) {
        client.destroy_session(&request.r#ref).await?;
        return Err(error);
    }
    Ok(Some(Started { value: (daemon, session), interrupted }))
}

fn add_ambient_variables(request: &mut CreateSessionRequest, daemon: &Daemon) {
    let mut wanted = daemon.client.daemon().ambient_variables.clone();
    if !request.repository.is_empty() {
        wanted.extend(GIT_TOKEN_VARIABLES.map(String::from));
    }
    request.ambient_variables = variables::ambient(daemon.locality, &wanted);
    if request.terminal.is_some() {
        request.ambient_variables.extend([terminal::term_variable()]);
    }
}

/// Returns the line of JSON that says which revision of a versioned agent runs, and where.
fn receipt(session: &Session) -> String {
    text::json_string(&json!({
        "ref": session.r#ref,
        "sandbox": session.owner,
        "agent": session.agent,
        "mode": enum_name(session.mode().as_str_name()),
    }))
}
