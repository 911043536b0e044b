//! `exec list`, `attach`, `logs`, `signal` and `stop`.

use std::process::ExitCode;

use agentd_client::v1::{AttachExecRequest, exec_event::Kind};
use serde_json::{Value, json};

use super::{
    Target,
    foreground::{Copied, Foreground, copy, report},
};
use crate::{
    CliError, Globals,
    commands::confirm,
    ctrl_c::CtrlC,
    output::exec,
    route::Daemon,
    stdio,
    terminal::{self, Screen},
};

pub async fn list(given: &str, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = Daemon::reach(globals, given).await?;
    let execs = daemon.client.list_execs(&reference).await?;
    if globals.json {
        return stdio::print_json(execs.iter().map(exec::json).collect::<Value>()).await;
    }
    stdio::print(exec::list(&execs)).await
}

pub async fn attach(target: Target, globals: &Globals) -> Result<ExitCode, CliError> {
    CtrlC::ends(async {
        let (Daemon { client, .. }, reference) = Daemon::reach(globals, &target.reference).await?;
        let command = Foreground { client: &client, reference: &reference, id: &target.id };
        let (r#ref, id) = (reference.clone(), target.id.clone());
        let past = AttachExecRequest { r#ref, id, offset: 0, follow: false, owner: false };
        let live = AttachExecRequest { follow: true, owner: true, ..past.clone() };
        let (found, mut output) = client.attach_exec(past).await?;
        if found.terminal && terminal::is_present() {
            let mut screen = Screen::new(terminal::size());
            while let Some(events) = output.next().await? {
                for event in events {
                    if let Some(Kind::Stdout(data)) = event.kind {
                        screen.feed(&data);
                    }
                }
            }
            let live = AttachExecRequest { offset: output.offset(), ..live };
            return command.on_terminal(client.attach_exec(live).await?.1, Some(screen)).await;
        }
        drop(output);
        let (_, output) = client.attach_exec(live).await?;
        if !found.background {
            return Ok(command.on_pipes(output).await?.unwrap_or(ExitCode::SUCCESS));
        }
        match copy(output).await? {
            Copied::Ended(exit) => report(Some(exit)).await,
            Copied::UpToNow | Copied::ReaderGone => Ok(ExitCode::SUCCESS),
        }
    })
    .await
}

pub async fn logs(target: Target, follow: bool, globals: &Globals) -> Result<ExitCode, CliError> {
    CtrlC::ends(async {
        let (daemon, r#ref) = Daemon::reach(globals, &target.reference).await?;
        let request = AttachExecRequest { r#ref, id: target.id, offset: 0, follow, owner: false };
        let copied = copy(daemon.client.attach_exec(request).await?.1).await?;
        if let (Copied::Ended(exit), true) = (copied, follow) {
            report(Some(exit)).await?;
        }
        Ok(ExitCode::SUCCESS)
    })
    .await
}

pub async fn signal(target: Target, signal: i32, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = Daemon::reach(globals, &target.reference).await?;
    daemon.client.signal_exec(&reference, &target.id, signal).await?;
    confirm(json!({ "id": target.id, "signal": signal }), globals).await
}

pub async fn stop(target: Target, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = Daemon::reach(globals, &target.reference).await?;
    confirm(exec::json(&daemon.client.stop_exec(&reference, &target.id).await?), globals).await
}
