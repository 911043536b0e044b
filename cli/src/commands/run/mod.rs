//! `agentd run`: creates a session, and stands in for its agent until that ends.

mod foreground;
mod options;
mod request;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use agentd_client::{Client, new_reference, v1};
use tokio::time::timeout;

use crate::{
    Globals, Refusal,
    ctrl_c::{CtrlC, INTERRUPTED},
    route::Daemon,
    stdio::{self, Piece},
    variables,
};
use foreground::Foreground;
pub use request::Run;

/// How long a run that is given up while its session starts tries to stop that session.
const ABANDON_TIMEOUT: Duration = Duration::from_secs(5);

impl Run {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, Refusal> {
        let mut request = self.request(io::stdin().is_terminal())?;
        let mut ctrl_c = CtrlC::listen()?;
        let Some(daemon) = ctrl_c.or(Daemon::connect(globals)).await.transpose()? else {
            return Ok(INTERRUPTED.into());
        };
        let client = &daemon.client;
        request.r#ref = new_reference()?;
        request.ambient_variables =
            variables::ambient(daemon.locality, &client.daemon().ambient_variables);

        let Some((session, interrupted)) = create(client, &request, &mut ctrl_c).await? else {
            return Ok(INTERRUPTED.into());
        };
        if self.detach {
            stdio::print(&session.r#ref).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let foreground = Foreground { daemon: &daemon, session: &session, request: &request };
        let announced = async {
            stdio::write(vec![Piece::Stderr(format!("{}\n", session.r#ref).into())]).await?;
            foreground.relay().await
        };
        tokio::select! {
            ending = announced => ending,
            ending = foreground.forward_ctrl_c(ctrl_c, interrupted) => ending,
        }
    }
}

/// Creates the session, and says whether Ctrl-C was pressed meanwhile. A second press gives up.
async fn create(
    client: &Client,
    request: &v1::CreateSessionRequest,
    ctrl_c: &mut CtrlC,
) -> Result<Option<(v1::Session, bool)>, Refusal> {
    let mut creation = Box::pin(client.create_session(request.clone()));
    for interrupted in [false, true] {
        if let Some(session) = ctrl_c.or(&mut creation).await {
            return Ok(Some((session?, interrupted)));
        }
    }
    drop(creation);
    // The session may not exist, so a failure here says nothing.
    ctrl_c.or(timeout(ABANDON_TIMEOUT, client.stop_session(&request.r#ref))).await;
    Ok(None)
}
