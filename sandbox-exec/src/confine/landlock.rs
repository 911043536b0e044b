//! Restricts files, signals, Unix sockets and TCP ports with Landlock.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};
use serde::{Deserialize, Serialize};

use super::{Access, Rule};
use crate::Error;

/// The newest ABI that is used, so that a kernel upgrade does not change what is denied.
const PINNED_ABI: u32 = 10;
const CAP_VARIABLE: &str = "AGENTD_LANDLOCK_ABI";
const CREATE_RULESET_VERSION: u32 = 1;

/// The version of Landlock to use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Abi {
    /// Zero if there is none.
    pub(crate) version: u32,
    /// The limit that the environment sets, to imitate an older kernel.
    pub(crate) cap: Option<u32>,
}

impl Abi {
    pub(crate) fn detect() -> Result<Self, Error> {
        let cap = std::env::var_os(CAP_VARIABLE)
            .filter(|value| !value.is_empty())
            .map(|value| value.to_string_lossy().into_owned())
            .map(|value| value.trim().parse().map_err(|_| Error::AbiCap(value)))
            .transpose()?;
        let no_rules = std::ptr::null::<libc::c_void>();
        // SAFETY: with this flag the kernel reads no memory and only returns a number.
        let kernel = unsafe {
            libc::syscall(
                libc::SYS_landlock_create_ruleset,
                no_rules,
                0usize,
                CREATE_RULESET_VERSION,
            )
        };
        let version = u32::try_from(kernel).unwrap_or(0).min(PINNED_ABI);
        Ok(Self { version: cap.map_or(version, |cap| version.min(cap)), cap })
    }

    pub(crate) fn why_absent(self) -> String {
        match self.cap {
            Some(0) => format!("{CAP_VARIABLE}=0 turns Landlock off"),
            _ => "this kernel or container does not offer Landlock".into(),
        }
    }
}

/// With `only_port`, TCP sockets can connect to that port and bind none.
pub(super) fn restrict<'a>(
    version: u32,
    rules: impl Iterator<Item = &'a Rule>,
    only_port: Option<u16>,
) -> Result<(), Box<dyn std::error::Error>> {
    let abi = ABI::from(i32::try_from(version)?);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    if only_port.is_some() {
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    if let Some(port) = only_port {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    for rule in rules {
        let file = match File::options().read(true).custom_flags(libc::O_PATH).open(&rule.path) {
            Ok(file) => file,
            Err(_) if !rule.required => continue,
            Err(error) => return Err(format!("cannot open {:?}: {error}", rule.path).into()),
        };
        let is_directory = file.metadata()?.is_dir();
        let possible =
            if is_directory { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
        ruleset = ruleset.add_rule(PathBeneath::new(file, rights(rule.access, abi) & possible))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err("the kernel did not enforce every rule".into()),
    }
}

fn rights(access: Access, abi: ABI) -> BitFlags<AccessFs> {
    match access {
        Access::Read => AccessFs::from_read(abi),
        Access::Write => {
            AccessFs::from_all(abi) & !make_bitflags!(AccessFs::{MakeChar | MakeBlock})
        }
        Access::Device => make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | IoctlDev}),
        Access::Output => make_bitflags!(AccessFs::{WriteFile | Truncate}),
    }
}
