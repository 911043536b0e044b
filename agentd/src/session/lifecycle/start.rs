//! Starts the agent of an owned session whose files are in place.

use agentd_types::Result;

use crate::session::{
    handle::AgentStatus,
    owned::OwnedSession,
    runner::{Launch, Launcher, Runner, SpawnOptions},
};

pub async fn start_agent(
    session: &mut OwnedSession,
    launcher: &dyn Launcher,
    launch: Launch,
) -> Result<Runner> {
    session.set_has_unsaved_files(true);
    let start = launch.spec().start;
    let options = SpawnOptions {
        terminal: session.summary().terminal,
        earlier_sandboxes_ended: session.earlier_sandboxes_ended(),
    };
    let agent = launcher.spawn(launch, options).await?;
    let runner = Runner::new(agent, session.spec(), start, session.idle_timeout());
    session.update_summary(|summary| {
        summary.exit_code = None;
        summary.confinement = runner.sandbox().map(|handle| handle.sandbox().report().clone());
    });
    session.set_agent_status(AgentStatus { pid: Some(runner.pid()), ..AgentStatus::default() });
    Ok(runner)
}
