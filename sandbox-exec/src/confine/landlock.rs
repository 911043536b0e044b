//! Restricts files, signals, Unix sockets and TCP ports with Landlock.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};
use serde::{Deserialize, Serialize};

use super::{PathAccess, PathRule};
use crate::Error;

/// Newer features of Landlock are not used, so that a kernel upgrade does not change what is denied.
const NEWEST_ABI_USED: u32 = 10;
const CAP_VARIABLE: &str = "AGENTD_LANDLOCK_ABI";
const CREATE_RULESET_VERSION: u32 = 1;

/// The version of Landlock to use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LandlockAbi {
    /// Zero if Landlock is unavailable.
    pub(crate) version: u32,
    /// The highest version that `AGENTD_LANDLOCK_ABI` allows. It is set to imitate an older kernel.
    pub(crate) cap: Option<u32>,
}

impl LandlockAbi {
    pub(crate) fn detect() -> Result<Self, Error> {
        let cap = read_cap()?;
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
        let version = u32::try_from(kernel).unwrap_or(0).min(NEWEST_ABI_USED);
        Ok(Self { version: cap.map_or(version, |cap| version.min(cap)), cap })
    }

    pub(crate) fn unavailable_reason(self) -> String {
        match self.cap {
            Some(0) => format!("{CAP_VARIABLE}=0 turns Landlock off"),
            _ => "this kernel or container does not offer Landlock".into(),
        }
    }
}

fn read_cap() -> Result<Option<u32>, Error> {
    let value = std::env::var_os(CAP_VARIABLE).unwrap_or_default();
    if value.is_empty() {
        return Ok(None);
    }
    let value = value.to_string_lossy().into_owned();
    value.trim().parse().map(Some).map_err(|_| Error::InvalidAbiCap(value))
}

/// Restricts this process to `rules`. If `tcp_ports` is given, its TCP sockets can connect only to
/// those ports, and cannot bind any.
pub(super) fn restrict<'a>(
    version: u32,
    rules: impl Iterator<Item = &'a PathRule>,
    tcp_ports: Option<&[u16]>,
) -> Result<(), Box<dyn std::error::Error>> {
    let abi = ABI::from(i32::try_from(version)?);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    if tcp_ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    for &port in tcp_ports.unwrap_or_default() {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    for rule in rules {
        let file = match File::options().read(true).custom_flags(libc::O_PATH).open(rule.path()) {
            Ok(file) => file,
            Err(_) if !rule.required => continue,
            Err(error) => return Err(format!("cannot open {:?}: {error}", rule.path()).into()),
        };
        let is_directory = file.metadata()?.is_dir();
        let applicable =
            if is_directory { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
        ruleset =
            ruleset.add_rule(PathBeneath::new(file, rights(rule.access, abi) & applicable))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err("the kernel did not enforce every rule".into()),
    }
}

fn rights(access: PathAccess, abi: ABI) -> BitFlags<AccessFs> {
    match access {
        PathAccess::Read => AccessFs::from_read(abi),
        PathAccess::Write => {
            AccessFs::from_all(abi) & !make_bitflags!(AccessFs::{MakeChar | MakeBlock})
        }
        PathAccess::Device => make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | IoctlDev}),
        PathAccess::WriteOnly => make_bitflags!(AccessFs::{WriteFile | Truncate}),
    }
}
