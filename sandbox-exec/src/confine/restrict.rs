//! Applies the base tier to this process, in the order that its mechanisms need.

use super::{AllowedSockets, Confinement, PathRule, capabilities, landlock, limits, seccomp};
use crate::start_failure::StartFailure;

/// Restricts this process and all its future descendants. This cannot be undone. The process must
/// have a single thread.
pub(super) fn restrict(
    confinement: &Confinement,
    extra_rules: &[PathRule],
    proxy_port: Option<u16>,
) -> Result<(), StartFailure> {
    if confinement.no_sandbox {
        return change_user(confinement);
    }
    let abi = confinement.abi.version;
    let sockets = confinement.allowed_sockets();
    let only_port = proxy_port.filter(|_| sockets == AllowedSockets::ProxyPort);
    let namespaces = confinement.namespace_config();
    let is_superseded =
        |rule: &PathRule| namespaces.is_some_and(|config| config.supersedes_rule_for(rule.path()));
    let rules = confinement.rules.iter().filter(|rule| !is_superseded(rule)).chain(extra_rules);

    limits::apply(confinement).map_err(StartFailure::mechanism("the resource limits"))?;
    landlock::restrict(abi, rules, only_port).map_err(StartFailure::mechanism("Landlock"))?;
    // Emptying the bounding set and changing the user both need capabilities, so they come first.
    capabilities::forbid_gaining().map_err(StartFailure::mechanism("an empty bounding set"))?;
    change_user(confinement)?;
    capabilities::drop_all().map_err(StartFailure::mechanism("an empty capability set"))?;
    if let Some(user) = &confinement.run_as {
        user.check_directories()?;
    }
    seccomp::install(abi, sockets).map_err(StartFailure::mechanism("seccomp"))
}

fn change_user(confinement: &Confinement) -> Result<(), StartFailure> {
    match &confinement.run_as {
        Some(user) => user.switch_to(),
        None => Ok(()),
    }
}
