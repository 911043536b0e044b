//! A repository to clone: its URL, its token, and why a clone of it failed.

use std::{ffi::OsString, path::Path};

use agentd_types::{ApiError, ErrorCode, Result};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::run::cause;

const MAX_URL_BYTES: usize = 4096;
/// The first is for any host, the others only for the daemon's git host.
const TOKEN_VARIABLES: [&str; 3] = ["AGENTD_GIT_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"];

pub struct Remote {
    url: String,
    branch: Option<String>,
    /// It is on the daemon's git host.
    is_at_home: bool,
}

impl Remote {
    pub fn new(given: &str, branch: Option<String>, git_host: &str) -> Result<Self> {
        ApiError::check_limit("the length of the repository's URL", given.len(), MAX_URL_BYTES)?;
        let has_control = |text: &str| text.contains(char::is_control);
        if given.is_empty() || has_control(given) || branch.as_deref().is_some_and(has_control) {
            let message = "the repository is empty, or it or the branch holds a control character";
            return Err(ApiError::invalid(message, "Give a URL, a path or OWNER/NAME."));
        }
        let authority = given.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        let is_http = given.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http"));
        let user = authority.and_then(|authority| Some(authority.rsplit_once('@')?.0));
        if user.is_some_and(|user| is_http || user.contains(':')) {
            let message =
                "the repository's URL holds credentials, which git would store in the workspace";
            return Err(ApiError::invalid(message, "Take them out, and set AGENTD_GIT_TOKEN."));
        }
        let scheme = if git_host.contains("://") { "" } else { "https://" };
        let home = format!("{scheme}{}/", git_host.trim_end_matches('/'));
        let is_short =
            !given.contains(':') && !given.starts_with(['/', '.']) && given.contains('/');
        let url = if is_short { format!("{home}{given}") } else { given.to_owned() };
        Ok(Self { is_at_home: url.starts_with(&home), url, branch })
    }

    /// Its directory, if it is on this machine.
    pub fn local_path(&self) -> Option<&Path> {
        Some(Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url)))
            .filter(|path| path.is_absolute())
    }

    /// The name that git would give its directory.
    pub fn name(&self) -> &str {
        let path = self.url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or(path)
    }

    /// The arguments of git that clone it into `directory`.
    pub fn arguments(&self, depth: Option<u32>, directory: &str) -> Vec<OsString> {
        let options = ["clone", "--quiet", "--no-hardlinks"].map(String::from).into_iter();
        let options = options
            .chain(self.branch.iter().map(|branch| format!("--branch={branch}")))
            // Git ignores the depth when it copies a local repository's files.
            .chain(depth.into_iter().flat_map(|n| [format!("--depth={n}"), "--no-local".into()]));
        let operands = ["--", &self.url, directory].map(String::from);
        options.chain(operands).map(OsString::from).collect()
    }

    /// The first token that `lookup` has for this host.
    pub fn find_token(&self, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
        let names = &TOKEN_VARIABLES[..if self.is_at_home { 3 } else { 1 }];
        names.iter().find_map(|name| lookup(name).filter(|token| !token.is_empty()))
    }

    /// Sets up git's environment. The token goes in a variable, as a header for this URL alone, so
    /// that no file or argument has it.
    pub fn authorize(&self, env: &mut Vec<(OsString, OsString)>, token: Option<String>) {
        // The session may have settings of its own in such variables.
        let count = variable(env, "GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok());
        let index = u32::from(count.unwrap_or(0));
        let mut set = |name: &str, value: &str| env.push((name.into(), value.into()));
        set("GIT_TERMINAL_PROMPT", "0");
        set("LC_ALL", "C");
        if let Some(token) = token {
            let credentials = STANDARD.encode(format!("x-access-token:{}", token.trim()));
            set("GIT_CONFIG_COUNT", &(index + 1).to_string());
            set(&format!("GIT_CONFIG_KEY_{index}"), &format!("http.{}.extraHeader", self.url));
            set(
                &format!("GIT_CONFIG_VALUE_{index}"),
                &format!("Authorization: Basic {credentials}"),
            );
        }
    }

    pub fn explain(&self, stderr: &str) -> ApiError {
        let url = &self.url;
        if let Some(branch) = self.branch.as_ref().filter(|_| stderr.contains("Remote branch")) {
            let message = format!("{url} has no branch {branch:?}");
            let fix = "Check --branch, or leave it out for the default one.";
            return ApiError::new(ErrorCode::BranchNotFound, message, fix);
        }
        let message = format!("cannot clone {url}: {}", cause(stderr));
        let fix = "Check its name, and for a private one set AGENTD_GIT_TOKEN.";
        ApiError::new(ErrorCode::RepositoryInaccessible, message, fix)
    }
}

/// The value that `name` has in a command's environment.
pub fn variable(env: &[(OsString, OsString)], name: &str) -> Option<String> {
    env.iter().rfind(|(set, _)| set == name)?.1.to_str().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_name_and_holds_no_password() {
        let remote = |url| Remote::new(url, None, "example.com");
        for url in ["o/n", "https://h/o/n.git/", "git@h:n.git", "ssh://git@h/n", "/srv/n/.git"] {
            assert_eq!(remote(url).unwrap().name(), "n", "{url}");
        }
        for url in ["https://token@h/n", "HTTP://u:p@h/n", "ftp://u:p@h/n", "", "a\nb"] {
            assert!(remote(url).is_err(), "{url}");
        }
    }
}
