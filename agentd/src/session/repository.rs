//! Clones a repository into a new session's workspace. Git runs confined, like the agent after it.

use std::{collections::BTreeMap, env, ffi::OsString, path::Path, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::{io::AsyncReadExt, time::timeout};

use super::launch::Setting;
use crate::{
    agent::{Mode, Options},
    failure::{Code, Failure, Result},
    process::{Child, Exit},
};

const CLONE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MAX_STDERR_BYTES: u64 = 64 << 10;

pub struct Repository {
    url: String,
    branch: Option<String>,
    /// It is on the daemon's git host.
    is_at_home: bool,
}

impl Repository {
    pub fn new(given: &str, branch: Option<String>, git_host: &str) -> Result<Self> {
        let authority = given.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        if given.starts_with("http") && authority.is_some_and(|authority| authority.contains('@')) {
            let message =
                "the repository's URL holds credentials, which git would store in the workspace";
            return Err(Failure::invalid(message, "Take them out, and set AGENTD_GIT_TOKEN."));
        }
        let scheme = if git_host.contains("://") { "" } else { "https://" };
        let home = format!("{scheme}{}/", git_host.trim_end_matches('/'));
        let is_short =
            !given.contains(':') && !given.starts_with(['/', '.']) && given.contains('/');
        let url = if is_short { format!("{home}{given}") } else { given.to_owned() };
        Ok(Self { is_at_home: url.starts_with(&home), url, branch })
    }

    /// Clones into the workspace of `agent`, as its user and under its policy for files.
    pub async fn clone_for(&self, agent: &Setting) -> Result<()> {
        let mut setting = agent.clone();
        let spec = &mut setting.spec;
        (spec.mode, spec.profile, spec.options) = (Mode::Print, "plain".into(), Options::new());
        let branch = self.branch.iter().map(|branch| format!("--branch={branch}"));
        let words = ["git", "clone", "--quiet", "--no-hardlinks"]
            .map(String::from)
            .into_iter()
            .chain(branch);
        spec.command =
            words.chain(["--".into(), self.url.clone(), ".".into()]).map(OsString::from).collect();
        // The caller chose this host, whatever the agent may reach later.
        (spec.policy.network, spec.policy.allow_hosts) = (None, Vec::new());
        let local = Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url));
        if local.is_absolute() && tokio::fs::try_exists(local).await.unwrap_or(false) {
            spec.policy.read.push(local.to_owned());
        }

        let mut launch = setting.check().await?;
        let variables = self.variables(&launch.command.env, &agent.variables.ambient);
        launch
            .command
            .env
            .extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let (launch, sandbox) = launch.start_sandbox().await?;
        let cloned = timeout(CLONE_TIMEOUT, async {
            Ok::<_, Failure>(finish(sandbox.spawn(launch.command).await?).await)
        })
        .await;
        sandbox.sweep().await;
        match cloned.unwrap_or_else(|_| Ok(Some(format!("it took over {CLONE_TIMEOUT:?}"))))? {
            None => Ok(()),
            Some(stderr) => Err(self.explain(&stderr)),
        }
    }

    /// The token goes in a variable, as a header for this URL alone, so that no file or argument has it.
    fn variables(
        &self,
        session: &[(OsString, OsString)],
        ambient: &BTreeMap<String, String>,
    ) -> Vec<(&str, String)> {
        let names = &["AGENTD_GIT_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"]
            [..if self.is_at_home { 3 } else { 1 }];
        let token = names.iter().find_map(|&name| {
            let given =
                session.iter().find(|(set, _)| set == name).and_then(|(_, value)| value.to_str());
            let token = given
                .map(String::from)
                .or_else(|| ambient.get(name).cloned())
                .or_else(|| env::var(name).ok());
            token.filter(|token| !token.is_empty())
        });
        let mut variables =
            vec![("GIT_TERMINAL_PROMPT", "0".to_owned()), ("LC_ALL", "C".to_owned())];
        if let Some(token) = token {
            let credentials = STANDARD.encode(format!("x-access-token:{}", token.trim()));
            variables.extend([
                ("GIT_CONFIG_COUNT", "1".to_owned()),
                ("GIT_CONFIG_KEY_0", format!("http.{}.extraHeader", self.url)),
                ("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {credentials}")),
            ]);
        }
        variables
    }

    fn explain(&self, stderr: &str) -> Failure {
        let url = &self.url;
        if let Some(branch) = self.branch.as_ref().filter(|_| stderr.contains("Remote branch")) {
            let message = format!("{url} has no branch {branch:?}");
            return Failure::new(
                Code::BranchNotFound,
                message,
                "Check --branch, or leave it out for the default one.",
            );
        }
        let cause = stderr.lines().find(|line| line.starts_with("fatal")).unwrap_or(stderr.trim());
        let fix = "Check its name, and for a private one set AGENTD_GIT_TOKEN.";
        Failure::new(Code::RepositoryInaccessible, format!("cannot clone {url}: {cause}"), fix)
    }
}

/// Git's stderr, if it failed.
async fn finish(Child { stdin, mut stderr, process, stdout: _open, .. }: Child) -> Option<String> {
    drop(stdin);
    let mut said = Vec::new();
    (&mut stderr).take(MAX_STDERR_BYTES).read_to_end(&mut said).await.ok();
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
    (!matches!(process.wait().await, Exit::Code(0)))
        .then(|| String::from_utf8_lossy(&said).into_owned())
}
