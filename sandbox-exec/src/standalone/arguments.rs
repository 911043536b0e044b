//! The command line of `sandbox-exec`, and the policy that it describes.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Error, Namespaces, Network, Policy};

const MAX_POLICY_BYTES: u64 = 1 << 20;

/// Runs a command under Landlock and seccomp, without privileges.
///
/// The command can write the workspace, a private home and a private temporary directory. It can
/// read those, the system and its own installation. Whatever it leaves running is killed.
#[derive(Debug, clap::Parser)]
#[command(name = "sandbox-exec", version)]
pub(super) struct Arguments {
    /// The workspace
    #[arg(short = 'C', long, default_value = ".")]
    pub(super) dir: PathBuf,
    /// Also allow reading this file or tree
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Also allow reading and writing this file or tree
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Whether the network may be used [default: on]
    #[arg(long, value_parser = ["on", "off"])]
    network: Option<String>,
    /// Allow only these hosts, through a proxy: a name, *.SUFFIX or an address
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// A TOML policy, to which the flags add
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Whether to add namespaces: where they work, always, or never [default: auto]
    #[arg(long, value_parser = ["auto", "on", "off"])]
    namespaces: Option<String>,
    /// Accept an option that can be enforced only in part
    #[arg(long)]
    best_effort: bool,
    /// Confine nothing
    #[arg(long)]
    no_sandbox: bool,
    /// Run as this user, given by name or as UID[:GID] (needs root)
    #[arg(long, value_name = "USER")]
    run_as: Option<String>,
    /// Do not share the user's toolchain download caches
    #[arg(long)]
    no_caches: bool,
    /// The most processes and threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_processes: Option<u64>,
    /// The most open descriptors in each process
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_open_files: Option<u64>,
    /// The largest core dump, in bytes
    #[arg(long, value_name = "N")]
    max_core_bytes: Option<u64>,
    /// Pass this variable on to the command
    #[arg(long, value_name = "VAR")]
    pub(super) pass_env: Vec<OsString>,
    /// Say what is enforced: on stderr, or on stdout if there is no command
    #[arg(long)]
    pub(super) report: bool,
    /// Print the report and errors as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "report")]
    pub(super) command: Vec<OsString>,
}

impl Arguments {
    pub(super) fn policy(&self) -> Result<Policy, Error> {
        let mut policy = match &self.policy {
            Some(path) => read_policy(path)
                .map_err(|reason| Error::PolicyFile { path: path.clone(), reason })?,
            None => Policy::default(),
        };
        let from_here = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        policy.read.extend(self.read.iter().map(from_here));
        policy.write.extend(self.write.iter().map(from_here));
        policy.allow_hosts.extend_from_slice(&self.allow_host);
        policy.network = match self.network.as_deref() {
            None => policy.network,
            Some("on") => Some(Network::On),
            Some(_) => Some(Network::Off),
        };
        policy.namespaces = match self.namespaces.as_deref() {
            None => policy.namespaces,
            Some("auto") => Some(Namespaces::Auto),
            Some("off") => Some(Namespaces::Off),
            Some(_) => Some(Namespaces::On),
        };
        policy.best_effort |= self.best_effort;
        policy.no_sandbox |= self.no_sandbox;
        policy.run_as = self.run_as.clone().or(policy.run_as);
        policy.caches = self.no_caches.then_some(false).or(policy.caches);
        policy.limits.processes = self.max_processes.or(policy.limits.processes);
        policy.limits.open_files = self.max_open_files.or(policy.limits.open_files);
        policy.limits.core_bytes = self.max_core_bytes.or(policy.limits.core_bytes);
        Ok(policy)
    }
}

fn read_policy(path: &Path) -> Result<Policy, String> {
    let mut text = String::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_POLICY_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| error.to_string())?;
    if length as u64 > MAX_POLICY_BYTES {
        return Err(format!("it is larger than {MAX_POLICY_BYTES} bytes"));
    }
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}
