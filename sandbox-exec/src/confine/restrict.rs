//! Applies the base tier to this process, in the order that its mechanisms need.

use std::os::fd::OwnedFd;

use super::{AllowedSockets, Confinement, PathRule, capabilities, landlock, limits, seccomp};
use crate::start_failure::StartFailure;

/// Restricts this process and all its future descendants. This cannot be undone. The process must
/// have a single thread. Returns the listener for the socket broker, if the sandbox has one.
pub(super) fn restrict(
    confinement: &Confinement,
    extra_rules: &[PathRule],
    proxy_port: Option<u16>,
) -> Result<Option<OwnedFd>, StartFailure> {
    if confinement.no_sandbox {
        return change_user(confinement).map(|()| None);
    }
    let abi = confinement.abi.version;
    let sockets = confinement.allowed_sockets();
    let limits_tcp = matches!(sockets, AllowedSockets::Brokered | AllowedSockets::ProxyPort);
    let tcp_ports = limits_tcp.then_some(proxy_port.as_slice());
    let namespaces = confinement.namespace_config();
    let is_superseded =
        |rule: &PathRule| namespaces.is_some_and(|config| config.supersedes_rule_for(rule.path()));
    let rules = confinement.rules.iter().filter(|rule| !is_superseded(rule)).chain(extra_rules);

    limits::apply(confinement).map_err(StartFailure::mechanism("the resource limits"))?;
    landlock::restrict(abi, rules, tcp_ports).map_err(StartFailure::mechanism("Landlock"))?;
    // Emptying the bounding set and changing the user both need capabilities, so they come first.
    capabilities::forbid_gaining().map_err(StartFailure::mechanism("an empty bounding set"))?;
    change_user(confinement)?;
    capabilities::drop_all().map_err(StartFailure::mechanism("an empty capability set"))?;
    if let Some(user) = &confinement.run_as {
        user.check_directories()?;
    }
    let listener =
        (sockets == AllowedSockets::Brokered).then(seccomp::hold_socket_calls).transpose();
    let listener = listener.map_err(|error| {
        StartFailure::NoBroker(format!("seccomp's notifications failed: {error}"))
    })?;
    seccomp::install(abi, sockets).map_err(StartFailure::mechanism("seccomp"))?;
    Ok(listener)
}

fn change_user(confinement: &Confinement) -> Result<(), StartFailure> {
    match &confinement.run_as {
        Some(user) => user.switch_to(),
        None => Ok(()),
    }
}
