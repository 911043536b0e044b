//! Clones a repository into a new session's workspace. Git runs confined, as the agent will.

use std::{env, iter};

use agentd_types::Result;

use super::{Launch, LaunchSpec, launch::StartedSandbox};
use crate::git::{Source, env_value};

/// Clones `source` into the workspace of `agent`, as its user and under its policy for files.
pub async fn clone_repository(source: &Source, agent: &LaunchSpec) -> Result<()> {
    let remote = source.remote();
    let mut git = agent.for_command(iter::once("git".into()).chain(source.clone_arguments()));
    // The caller chose this host, so the limits on what the agent may reach do not apply.
    git.spec.policy.network = None;
    git.spec.policy.allow_hosts.clear();
    // The paths in the workspace do not exist yet.
    git.spec.policy.read.retain(|path| path.is_absolute());
    git.spec.policy.write.retain(|path| path.is_absolute());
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
    let cloned = source.clone_with(&sandbox, command).await;
    sandbox.kill_all().await;
    cloned
}
