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
    // No agent has run yet, so git can have the token itself.
    git.network.secrets.clear();
    // The paths in the workspace do not exist yet.
    git.spec.policy.read.retain(|path| path.is_absolute());
    git.spec.policy.write.retain(|path| path.is_absolute());
    if let Some(local) = remote.local_path()
        && tokio::fs::try_exists(local).await.unwrap_or(false)
    {
        git.spec.policy.read.push(local.to_owned());
    }

    let StartedSandbox { sandbox, mut command, .. } =
        Launch::check(git).await?.start_sandbox().await?;
    let token = remote.find_token(|name| {
        env_value(&command.env, name)
            .or_else(|| Some(agent.variables.ambient.get(name)?.expose().to_owned()))
            .or_else(|| env::var(name).ok())
    });
    remote.authorize(&mut command.env, token);
    let cloned = source.clone_with(&sandbox, command).await;
    sandbox.kill_all().await;
    cloned
}
