//! Works out how much of each guarantee holds under the confinement that was applied.

use std::collections::BTreeSet;

use super::guarantee::{Enforcement, Guarantee};
use crate::confine::limits::{self, ProcessLimitScope};
use crate::confine::mounts::MountKind;
use crate::confine::namespaces::{NoNamespacesReason, RUN, TMP};
use crate::confine::{AllowedSockets, Confinement, NetworkAccess};

const FIX_USE_NAMESPACES: &str = "use the namespace tier";
const FIX_SEPARATE_USER: &str = "use the namespace tier, or run as a user that owns nothing else";
const FIX_DROP_ROOT: &str = "pass --run-as USER";

/// A [`Guarantee`] without its name.
struct Assessment {
    status: Enforcement,
    reason: String,
    fix: &'static str,
}

impl Assessment {
    fn named(self, name: &str) -> Guarantee {
        let Self { status, reason, fix } = self;
        Guarantee { name: name.into(), status, reason, fix: fix.into() }
    }
}

fn enforced(reason: impl Into<String>) -> Assessment {
    Assessment { status: Enforcement::Enforced, reason: reason.into(), fix: "" }
}

fn partial(reason: impl Into<String>, fix: &'static str) -> Assessment {
    Assessment { status: Enforcement::Partial, reason: reason.into(), fix }
}

fn unavailable(reason: impl Into<String>, fix: &'static str) -> Assessment {
    Assessment { status: Enforcement::Unavailable, reason: reason.into(), fix }
}

/// Every guarantee, in the order of the report.
pub(super) fn all(applied: &Confinement) -> Vec<Guarantee> {
    let mut guarantees = Vec::new();
    let mut add = |name, assess: fn(&Confinement) -> Assessment| {
        let assessment = if applied.no_sandbox { unconfined(applied) } else { assess(applied) };
        guarantees.push(assessment.named(name));
    };
    add("file-reads", file_reads);
    add("file-writes", file_writes);
    add("file-metadata", file_metadata);
    add("git-settings", git_settings);
    add("privileges", privileges);
    add("system-calls", system_calls);
    add("descriptors", descriptors);
    add("signals", signals);
    add("unix-sockets", unix_sockets);
    add("other-processes", other_processes);
    add("shared-devices", shared_devices);
    add("private-tmp", private_tmp);
    add("process-limit", process_limit);
    add("resource-limits", resource_limits);
    add("namespaces", namespaces);
    if applied.network != NetworkAccess::Unrestricted {
        add("network", network);
    }
    if let Some(cap) = applied.abi.cap
        && !applied.no_sandbox
    {
        let reason = format!("AGENTD_LANDLOCK_ABI caps the Landlock ABI at {cap}");
        guarantees.push(partial(reason, "unset AGENTD_LANDLOCK_ABI").named("landlock-abi"));
    }
    guarantees
}

fn unconfined(applied: &Confinement) -> Assessment {
    let reason = match applied.abi.version {
        0 => format!("--no-sandbox was given, and {}", applied.abi.unavailable_reason()),
        _ => "--no-sandbox was given".into(),
    };
    unavailable(reason, "leave out --no-sandbox, on a kernel with Landlock")
}

fn file_reads(applied: &Confinement) -> Assessment {
    let reason = "only the policy's paths and the system's can be read";
    match applied.uid {
        0 => partial(
            format!("{reason}, but as root that includes secrets such as /etc/shadow"),
            FIX_DROP_ROOT,
        ),
        _ => enforced(reason),
    }
}

fn file_writes(applied: &Confinement) -> Assessment {
    let cost = match applied.abi.version {
        1 => "; below ABI 2, truncate(2) and moves between directories fail on those too",
        2 => "; below ABI 3, truncate(2) fails on those too",
        _ => "",
    };
    enforced(format!("only the policy's paths and the usual devices can be written{cost}"))
}

fn file_metadata(applied: &Confinement) -> Assessment {
    match applied.namespace_config() {
        Some(_) => enforced(
            "outside the writable paths, files can be looked up, but their modes, owners, times \
             and extended attributes cannot be changed",
        ),
        None => partial(
            "outside the policy, files can still be looked up, and the user's own can have their \
             modes, times and extended attributes changed",
            FIX_SEPARATE_USER,
        ),
    }
}

fn git_settings(applied: &Confinement) -> Assessment {
    let review = "look at .git before you run Git on the workspace outside the sandbox";
    let Some(config) = applied.namespace_config().filter(|_| applied.protect_git) else {
        return unavailable(
            "a repository's hooks and config can be written; in your own directory you are told of \
             each change that can make Git run a program",
            "pass --protect-git, in the namespace tier",
        );
    };
    let protected: BTreeSet<_> = config
        .mounts
        .iter()
        .filter(|mount| mount.kind == MountKind::Protected)
        .filter_map(|mount| mount.path().file_name()?.to_str())
        .collect();
    if protected.is_empty() {
        return unavailable("there were no hooks or config to protect at the start", review);
    }
    let reason = format!(
        "these of the repository's files cannot be changed or moved: {}; that ends for a file that is \
         replaced from outside, as `git config` does, and a new commondir file or a nested \
         repository can still lead Git to others",
        Vec::from_iter(protected).join(", ")
    );
    partial(reason, review)
}

fn privileges(applied: &Confinement) -> Assessment {
    enforced(format!("user {} has no capabilities, and can gain none", applied.uid))
}

fn system_calls(_: &Confinement) -> Assessment {
    enforced(
        "tracing outside the sandbox, namespaces, mounts, io_uring, keyrings, BPF, terminal injection, unusual socket \
         families, and 32-bit and x32 calls are denied",
    )
}

fn descriptors(_: &Confinement) -> Assessment {
    enforced("only the three standard streams are inherited")
}

fn signals(applied: &Confinement) -> Assessment {
    let fix = "use Linux 6.12 or newer";
    match (applied.abi.version, applied.namespace_config()) {
        (..6, None) => {
            unavailable("below Landlock ABI 6, any process of the same user can be signalled", fix)
        }
        (..6, Some(_)) if applied.foreground => partial(
            "below Landlock ABI 6, the process group that started the sandbox can be signalled",
            fix,
        ),
        _ => enforced("no process outside the sandbox can be signalled"),
    }
}

fn unix_sockets(applied: &Confinement) -> Assessment {
    let fix = "use a kernel with Landlock ABI 9, or keep sockets such as Docker's from this user";
    let reachable = |what| format!("below Landlock ABI 9, {what} can be reached");
    match (applied.abi.version, applied.namespace_config()) {
        (9.., None) => enforced("only its own and those in writable paths can be reached"),
        // Landlock extends the rights of a private directory to what is mounted below it.
        (9.., Some(_)) => enforced(
            "only its own, those in writable paths and those in readable paths below /tmp, \
             /dev/shm or a session's home can be reached",
        ),
        (6.., None) => partial(
            reachable("any socket file open to the user, such as a bus's or Docker's,"),
            fix,
        ),
        (_, None) => unavailable(
            "below Landlock ABI 6, any Unix socket open to the user can be reached",
            fix,
        ),
        (version, Some(config)) => {
            let hidden = match (config.hides(RUN), config.hides(TMP)) {
                (true, true) => "/run, /tmp and the daemon's",
                (true, false) => "/run and the daemon's",
                (false, true) => "/tmp and the daemon's",
                (false, false) => "the daemon's",
            };
            let blocks_abstract = version >= 6 || config.own_network;
            let abstract_sockets = if blocks_abstract { "" } else { ", and any abstract socket," };
            let files = format!("any socket file open to the user outside {hidden} directories");
            partial(reachable(&format!("{files}{abstract_sockets}")), fix)
        }
    }
}

fn other_processes(applied: &Confinement) -> Assessment {
    match applied.namespace_config() {
        Some(_) => enforced("no process outside the sandbox is visible"),
        None => partial(
            "their memory and environment are unreadable, but their command lines are visible and \
             their priority can be lowered",
            FIX_SEPARATE_USER,
        ),
    }
}

fn shared_devices(applied: &Confinement) -> Assessment {
    let devices = "/dev/shm, System V IPC and the terminals in /dev/pts";
    match applied.namespace_config() {
        Some(config) if config.replaces("/dev/shm") && config.replaces("/dev/pts") => {
            enforced(format!("{devices} are the sandbox's own"))
        }
        Some(_) => partial(
            "System V IPC is the sandbox's own, but /dev/shm or /dev/pts is the host's",
            "make both plain directories, and leave them out of the policy",
        ),
        None => unavailable(
            format!("{devices} are shared with the user's other processes"),
            FIX_SEPARATE_USER,
        ),
    }
}

fn private_tmp(applied: &Confinement) -> Assessment {
    match applied.namespace_config() {
        _ if applied.tmp.as_ref().is_some_and(|tmp| tmp == TMP) => {
            enforced("/tmp is that of the session's container")
        }
        Some(config) if config.replaces(TMP) => enforced("/tmp is the sandbox's own"),
        Some(_) => partial(
            "TMPDIR is private, but /tmp is the host's",
            "make /tmp a plain directory, and leave it out of the policy",
        ),
        None => partial(
            "TMPDIR is private, but a program that insists on /tmp fails unless the policy names it",
            FIX_USE_NAMESPACES,
        ),
    }
}

fn process_limit(applied: &Confinement) -> Assessment {
    let limit = limits::max_processes(&applied.limits);
    let baseline = if applied.limits.processes.is_some() { "the user" } else { "the machine" };
    match limits::process_limit_scope(applied) {
        ProcessLimitScope::Sandbox => enforced(format!("at most {limit} processes and threads")),
        ProcessLimitScope::User => partial(
            format!(
                "at most {limit} processes and threads more than {baseline} had at the start, and \
                 the user's others count too"
            ),
            FIX_USE_NAMESPACES,
        ),
        ProcessLimitScope::Exempt => {
            unavailable("the kernel does not limit root's processes", FIX_DROP_ROOT)
        }
    }
}

fn resource_limits(applied: &Confinement) -> Assessment {
    let files = limits::max_open_files(&applied.limits);
    let core = limits::max_core_bytes(&applied.limits);
    enforced(format!("each process has at most {files} open files and {core} bytes of core file"))
}

fn namespaces(applied: &Confinement) -> Assessment {
    match &applied.namespaces {
        Ok(config) if config.own_network => enforced("user, mount, PID, IPC, UTS and network"),
        Ok(_) => enforced("user, mount, PID, IPC and UTS"),
        Err(NoNamespacesReason::TurnedOff) => {
            unavailable("the policy turns them off", "leave out --namespaces off")
        }
        Err(NoNamespacesReason::Failed(reason)) => {
            unavailable(reason, "run where this user may create user namespaces and mount in them")
        }
    }
}

fn network(applied: &Confinement) -> Assessment {
    match (applied.allowed_sockets(), applied.namespace_config(), &applied.network) {
        (_, Some(_), NetworkAccess::Hosts(_)) => enforced(
            "a proxy for the allowed hosts is the only way out; the sandbox has its own loopback",
        ),
        (_, Some(_), _) => enforced("only the sandbox's own loopback can be reached"),
        (AllowedSockets::Brokered, _, NetworkAccess::Hosts(_)) => enforced(
            "a proxy for the allowed hosts is the only way out; on loopback only the sandbox's own \
             listeners and the allowed ports can be reached, and there is no UDP",
        ),
        (AllowedSockets::Brokered, ..) => enforced(
            "only the sandbox's own listeners on loopback can be reached, and there is no UDP",
        ),
        (AllowedSockets::None, ..) => enforced("no IP socket can be opened, not even on loopback"),
        (AllowedSockets::ProxyPort, ..) => partial(
            "only TCP to the proxy's port is allowed, but at any address; nothing can listen, on \
             loopback or on a Unix socket",
            FIX_USE_NAMESPACES,
        ),
        (AllowedSockets::Any, ..) => unavailable(
            "without namespaces and below Landlock ABI 4, any host can be reached",
            "use the namespace tier, or Linux 6.7 or newer",
        ),
    }
}
