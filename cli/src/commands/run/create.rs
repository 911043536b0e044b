//! Creates a session, in a container of its own if it is to have one.

use agentd_client::{
    new_reference,
    v1::{CreateSessionRequest, Sandbox, Session},
};
use agentd_gateway::{Daemon, NewSandbox, variables};

use super::sandbox::add_container_note;
use crate::{
    CliError,
    commands::git_token,
    ctrl_c::{CtrlC, Started},
    output::text::escape_line,
    stdio, terminal,
};

/// Returns the session with the daemon that holds it, or `None` if Ctrl-C abandoned the start.
pub async fn create(
    daemon: &Daemon,
    sandbox: Option<Sandbox>,
    request: &mut CreateSessionRequest,
    ctrl_c: &mut CtrlC,
) -> Result<Option<Started<(Daemon, Session)>>, CliError> {
    request.r#ref = new_reference()?;
    let sandbox = match sandbox {
        Some(sandbox) => Some(NewSandbox::prepare(daemon, sandbox, request).await?),
        None => None,
    };
    let started = create_session(daemon, sandbox.as_ref(), request, ctrl_c).await;
    if let Some(sandbox) = &sandbox
        && matches!(started, Ok(None) | Err(_))
    {
        sandbox.roll_back().await;
        return started.map_err(|error| add_container_note(error, request));
    }
    started
}

/// Tells the user what the agent was started without.
pub async fn print_warnings(session: &Session) -> Result<(), CliError> {
    for warning in &session.warnings {
        stdio::notice(escape_line(warning)).await?;
    }
    Ok(())
}

/// Starts the sandbox, if there is one, and creates the session in it.
async fn create_session(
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
    Ok(Some(Started { value: (daemon, session), interrupted }))
}

fn add_ambient_variables(request: &mut CreateSessionRequest, daemon: &Daemon) {
    let mut wanted = daemon.client.daemon().ambient_variables.clone();
    if !request.repository.is_empty() || !request.template.is_empty() {
        wanted.extend(git_token::VARIABLES.map(String::from));
    }
    request.ambient_variables = variables::ambient(daemon.locality, &wanted);
    if request.terminal.is_some() {
        request.ambient_variables.extend([terminal::term_variable()]);
    }
}
