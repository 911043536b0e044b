//! The command line of `sandbox-exec`, and the policy that it describes.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentd_types::text::{parse_toml, read_text};

use crate::{Error, Limits, Namespaces, Network, Policy};

const MAX_POLICY_BYTES: u64 = 1 << 20;

/// Runs a command under Landlock and seccomp, without privileges.
///
/// The command can write the workspace, a private home, a private temporary directory and the
/// user's download caches. It can read those, the system, toolchains and its own installation.
/// Whatever it leaves running is killed.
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
    /// Allow only these hosts, through a proxy: a name, *.SUFFIX, an address or a set such as @npm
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
    /// Make the repository's settings and hooks read-only (needs namespaces)
    #[arg(long)]
    protect_git: bool,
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
    /// Say whether this path may be read and written, and by which rule; run nothing
    #[arg(long, value_name = "PATH", conflicts_with = "report")]
    pub(super) why: Option<PathBuf>,
    /// Print the report, the answer to --why and errors as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present_any = ["report", "why"])]
    pub(super) command: Vec<OsString>,
}

impl Arguments {
    /// The policy file, if there is one, with the flags applied on top of it.
    pub(super) fn policy(&self) -> Result<Policy, Error> {
        let from_file = match &self.policy {
            Some(path) => read_policy(path)
                .map_err(|reason| Error::PolicyFile { path: path.clone(), reason })?,
            None => Policy::default(),
        };
        Ok(from_file.merge(self.policy_from_flags()))
    }

    /// A relative path in a flag starts at the workspace if it exists there, and otherwise at the
    /// current directory.
    fn policy_from_flags(&self) -> Policy {
        let absolute = |path: &PathBuf| {
            let path =
                Some(self.dir.join(path)).filter(|path| path.exists()).unwrap_or(path.clone());
            std::path::absolute(&path).unwrap_or(path)
        };
        Policy {
            read: self.read.iter().map(absolute).collect(),
            write: self.write.iter().map(absolute).collect(),
            network: self.network.as_deref().map(|network| match network {
                "on" => Network::On,
                _ => Network::Off,
            }),
            allow_hosts: self.allow_host.clone(),
            namespaces: self.namespaces.as_deref().map(|namespaces| match namespaces {
                "auto" => Namespaces::Auto,
                "off" => Namespaces::Off,
                _ => Namespaces::On,
            }),
            best_effort: self.best_effort,
            no_sandbox: self.no_sandbox,
            run_as: self.run_as.clone(),
            protect_git: self.protect_git,
            caches: self.no_caches.then_some(false),
            limits: Limits {
                processes: self.max_processes,
                open_files: self.max_open_files,
                core_bytes: self.max_core_bytes,
            },
            ..Policy::default()
        }
    }
}

fn read_policy(path: &Path) -> Result<Policy, String> {
    match read_text(path, MAX_POLICY_BYTES) {
        Ok(text) => parse_toml(&text),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            Err(format!("it is larger than {MAX_POLICY_BYTES} bytes"))
        }
        Err(error) => Err(error.to_string()),
    }
}
