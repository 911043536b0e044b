//! The flags that say what a session may read, write and reach.

use std::path::PathBuf;

use agentd_client::v1::{Namespaces, Network, Policy};

use crate::{Refusal, commands::api_path};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyFlags {
    /// Also allow reading and executing this path
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Also allow writing this path
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Whether the session has the network [default: on]
    #[arg(long)]
    network: Option<NetworkFlag>,
    /// Allow only the hosts named with this flag
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Whether the session gets its own namespaces [default: auto]
    #[arg(long)]
    namespaces: Option<NamespacesFlag>,
    /// Start even if part of the policy cannot be enforced
    #[arg(long)]
    best_effort: bool,
    /// Run the agent unconfined
    #[arg(long)]
    no_sandbox: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum NetworkFlag {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum NamespacesFlag {
    Auto,
    On,
    Off,
}

impl PolicyFlags {
    pub fn policy(&self) -> Result<Policy, Refusal> {
        let network = match self.network {
            None => Network::Unspecified,
            Some(NetworkFlag::On) => Network::On,
            Some(NetworkFlag::Off) => Network::Off,
        };
        let namespaces = match self.namespaces {
            None => Namespaces::Unspecified,
            Some(NamespacesFlag::Auto) => Namespaces::Auto,
            Some(NamespacesFlag::On) => Namespaces::On,
            Some(NamespacesFlag::Off) => Namespaces::Off,
        };
        Ok(Policy {
            read: self.read.iter().map(|path| api_path(path)).collect::<Result<_, _>>()?,
            write: self.write.iter().map(|path| api_path(path)).collect::<Result<_, _>>()?,
            network: network.into(),
            allow_hosts: self.allow_host.clone(),
            namespaces: namespaces.into(),
            best_effort: self.best_effort,
            no_sandbox: self.no_sandbox,
        })
    }
}
