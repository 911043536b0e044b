//! Clones a repository into a new session's workspace. Git runs confined, like the agent after it.

use std::{env, iter};

use agentd_types::{Mode, Options, Result};

use super::Setting;
use crate::git::{Remote, env_value, run_clone};

pub struct Repository(Remote);

impl Repository {
    pub fn new(given: &str, branch: Option<String>, git_host: &str) -> Result<Self> {
        Remote::new(given, branch, git_host).map(Self)
    }

    /// Clones into the workspace of `agent`, as its user and under its policy for files.
    pub async fn clone_for(&self, agent: &Setting) -> Result<()> {
        let Self(remote) = self;
        let mut setting = agent.clone();
        let spec = &mut setting.spec;
        (spec.mode, spec.profile, spec.options) = (Mode::Print, "plain".into(), Options::new());
        spec.command = iter::once("git".into()).chain(remote.clone_arguments(None, ".")).collect();
        // The caller chose this host, whatever the agent may reach later.
        (spec.policy.network, spec.policy.allow_hosts) = (None, Vec::new());
        if let Some(local) = remote.local_path()
            && tokio::fs::try_exists(local).await.unwrap_or(false)
        {
            spec.policy.read.push(local.to_owned());
        }

        let mut launch = setting.check().await?;
        let token = remote.find_token(|name| {
            env_value(&launch.command.env, name)
                .or_else(|| agent.variables.ambient.get(name).cloned())
                .or_else(|| env::var(name).ok())
        });
        remote.authorize(&mut launch.command.env, token);
        let (launch, sandbox) = launch.start_sandbox().await?;
        let cloned = run_clone(&sandbox, remote, launch.command).await;
        sandbox.kill_all().await;
        cloned
    }
}
