//! Clones a repository into a new session's workspace. Git runs confined, as the agent will.

use std::{env, iter};

use agentd_types::{Mode, Options, Result};

use super::{Launch, LaunchSpec, launch::StartedSandbox};
use crate::git::{Remote, env_value, run_clone};

/// Clones `remote` into the workspace of `agent`, as its user and under its policy for files.
pub async fn clone_repository(remote: &Remote, agent: &LaunchSpec) -> Result<()> {
    let mut git = agent.clone();
    git.spec.mode = Mode::Print;
    git.spec.profile = "plain".into();
    git.spec.terminal = None;
    git.spec.options = Options::new();
    git.spec.command = iter::once("git".into()).chain(remote.clone_arguments(None, ".")).collect();
    // The caller chose this host, so the limits on what the agent may reach do not apply.
    git.spec.policy.network = None;
    git.spec.policy.allow_hosts.clear();
    if let Some(local) = remote.local_path()
        && tokio::fs::try_exists(local).await.unwrap_or(false)
    {
        git.spec.policy.read.push(local.to_owned());
    }

    let mut launch = Launch::check(git).await?;
    let token = remote.find_token(|name| {
        env_value(&launch.command().env, name)
            .or_else(|| Some(agent.variables.ambient.get(name)?.expose().to_owned()))
            .or_else(|| env::var(name).ok())
    });
    remote.authorize(&mut launch.command_mut().env, token);
    let StartedSandbox { sandbox, command, .. } = launch.start_sandbox().await?;
    let cloned = run_clone(&sandbox, remote, command).await;
    sandbox.kill_all().await;
    cloned
}
