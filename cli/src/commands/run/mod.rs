//! `agentd run`: creates a session, and stands in for its agent until that ends.

mod definition;
mod foreground;
mod options;
mod request;
mod sandbox;
mod task;
#[cfg(test)]
mod tests;
mod unsupported;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use agentd_client::{
    new_reference,
    v1::{self, create_session_request::Definition},
};
use serde_json::json;

use crate::{
    CliError, Globals,
    ctrl_c::CtrlC,
    exit::INTERRUPTED,
    output::{name, text},
    route::{Daemon, NewSandbox},
    stdio, terminal, variables,
};
use foreground::Foreground;
pub use request::Run;

/// Where a daemon looks for the token of a clone.
const GIT_TOKENS: [&str; 3] = ["AGENTD_GIT_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"];

impl Run {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let stdin_is_terminal = io::stdin().is_terminal();
        let mut request = self.request(stdin_is_terminal)?;
        let sandbox = self.sandbox.sandbox(&request)?;
        let mut ctrl_c = CtrlC::listen()?;
        let Some(reached) = ctrl_c.or(Daemon::connect(globals)).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        let reference = new_reference()?;
        request.r#ref.clone_from(&reference);
        let planned = match sandbox {
            Some(sandbox) => Some(NewSandbox::prepare(&reached, sandbox, &mut request).await?),
            None => None,
        };
        let mut started = async {
            let daemon = match &planned {
                Some(planned) => ctrl_c.or(planned.start()).await.transpose()?,
                None => Some(reached.clone()),
            };
            let Some(daemon) = daemon else { return Ok(None) };
            add_ambient_variables(&mut request, &daemon);
            let (client, request) = (&daemon.client, &request);
            let created = ctrl_c
                .start(client.create_session(request.clone()), client.stop_session(&reference))
                .await?;
            let Some((session, interrupted)) = created else { return Ok(None) };
            // A mode that was left to the definition is known only from here on.
            let can_read_stdin = !stdin_is_terminal && !self.detach;
            if let Err(refusal) =
                self.task.check(session.mode(), request.task.is_some(), can_read_stdin)
            {
                client.destroy_session(&reference).await?;
                return Err(refusal);
            }
            Ok(Some((daemon, session, interrupted)))
        }
        .await;
        if let (Some(planned), Ok(None) | Err(_)) = (&planned, &started) {
            planned.roll_back().await;
            started = started.map_err(|refusal| sandbox::explain(refusal, &request));
        }
        let Some((daemon, session, interrupted)) = started? else { return Ok(INTERRUPTED.into()) };
        let managed = matches!(request.definition, Some(Definition::ManagedAgent(_)));
        let receipt = managed.then(|| receipt(&session));
        if self.detach {
            if let Some(receipt) = &receipt {
                stdio::remark(receipt).await?;
            }
            stdio::print(session.r#ref).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let foreground = Foreground { daemon: &daemon, session: &session, request: &request };
        if request.terminal.is_some() && terminal::is_present() && !interrupted {
            stdio::remark(&session.r#ref).await?;
            return foreground.on_terminal().await;
        }
        let announced = async {
            stdio::remark(receipt.as_ref().unwrap_or(&session.r#ref)).await?;
            foreground.relay().await
        };
        tokio::select! {
            ending = announced => ending,
            ending = foreground.forward_ctrl_c(ctrl_c, interrupted) => ending,
        }
    }
}

fn add_ambient_variables(request: &mut v1::CreateSessionRequest, daemon: &Daemon) {
    let mut wanted = daemon.client.daemon().ambient_variables.clone();
    if !request.repository.is_empty() {
        wanted.extend(GIT_TOKENS.map(String::from));
    }
    request.ambient_variables = variables::ambient(daemon.locality, &wanted);
    request.ambient_variables.extend(request.terminal.map(|_| terminal::kind()));
}

/// Says which revision of a managed agent runs, and where.
fn receipt(session: &v1::Session) -> String {
    let mode = name(session.mode().as_str_name());
    text::json(
        &json!({ "ref": session.r#ref, "sandbox": session.owner, "agent": session.agent, "mode": mode }),
    )
}
