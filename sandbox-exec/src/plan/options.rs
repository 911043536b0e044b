//! Checks all of a policy but its paths: the network, the namespaces, the user and the limits.

use crate::confine::limits::{self, Counted};
use crate::confine::namespaces::{Absence, Layout, Step};
use crate::confine::user::User;
use crate::confine::{Abi, Confinement, Reach};
use crate::egress::AllowList;
use crate::protocol::StartFailure;
use crate::{Error, Namespaces, Network, Policy};

/// A confinement that lacks only its rules and mounts.
pub(super) fn confinement(policy: &Policy) -> Result<Confinement, Error> {
    let Policy { no_sandbox, best_effort, limits, .. } = *policy;
    limits::check(&limits)?;
    let reach = reach(policy)?;
    let user = policy.run_as.as_deref().map(User::wanted).transpose()?.flatten();
    let confinement = Confinement {
        abi: Abi::detect()?,
        no_sandbox,
        best_effort,
        rules: Vec::new(),
        namespaces: namespaces(policy, &reach)?,
        reach,
        limits,
        uid: user.as_ref().map_or_else(|| nix::unistd::getuid().as_raw(), |user| user.uid),
        user,
        foreground: false,
    };
    if !no_sandbox {
        check_enforceable(&confinement)?;
    }
    Ok(confinement)
}

fn reach(policy: &Policy) -> Result<Reach, Error> {
    match (policy.network, policy.allow_hosts.as_slice()) {
        (Some(Network::Off), []) => Ok(Reach::Nothing),
        (_, []) => Ok(Reach::Everything),
        (Some(Network::On), _) => Err(Error::Contradiction("--allow-host", "--network on")),
        (_, hosts) => {
            AllowList::parse(hosts).map_err(Error::AllowedHost)?;
            Ok(Reach::Hosts(hosts.to_vec()))
        }
    }
}

fn namespaces(policy: &Policy, reach: &Reach) -> Result<Result<Layout, Absence>, Error> {
    let required = policy.namespaces == Some(Namespaces::On);
    if required && policy.no_sandbox {
        return Err(Error::Contradiction("--namespaces on", "--no-sandbox"));
    }
    if policy.no_sandbox || policy.namespaces == Some(Namespaces::Off) {
        return Ok(Err(Absence::TurnedOff));
    }
    let (own_network, fault) = (*reach != Reach::Everything, Step::forced_to_fail()?);
    Ok(Ok(Layout { mounts: Vec::new(), moved_tmp: None, own_network, required, fault }))
}

fn check_enforceable(confinement: &Confinement) -> Result<(), Error> {
    if confinement.abi.version == 0 {
        return Err(Error::NoLandlock(confinement.abi.why_absent()));
    }
    if confinement.best_effort {
        return Ok(());
    }
    if matches!(confinement.reach, Reach::Hosts(_)) && confinement.namespaces.is_err() {
        return Err(StartFailure::HostsNeedNamespaces("the policy turns them off".into()).into());
    }
    if confinement.limits.processes.is_some() && limits::counted(confinement) == Counted::Nobody {
        return Err(Error::Unenforceable {
            option: "the process limit",
            reason: "the kernel does not limit root's processes".into(),
            fix: "pass --run-as USER, or --best-effort to go without",
        });
    }
    Ok(())
}
