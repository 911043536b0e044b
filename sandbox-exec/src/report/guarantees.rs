//! Judges each guarantee from the confinement that was applied.

use super::{Enforcement, Guarantee};
use crate::confine::limits::{self, Counted};
use crate::confine::mounts::Kind;
use crate::confine::namespaces::{Absence, Layout, TMP};
use crate::confine::{Confinement, Reach, Sockets};

const USE_NAMESPACES: &str = "use the namespace tier";
const OWN_USER: &str = "use the namespace tier, or run as a user that owns nothing else";
const NOT_ROOT: &str = "pass --run-as USER";

type Judge = fn(&Confinement) -> Verdict;

const GUARANTEES: [(&str, Judge); 16] = [
    ("file-reads", file_reads),
    ("file-writes", file_writes),
    ("file-metadata", file_metadata),
    ("git-settings", git_settings),
    ("privileges", privileges),
    ("system-calls", system_calls),
    ("descriptors", |_| enforced("only the three standard streams are inherited")),
    ("signals", signals),
    ("unix-sockets", unix_sockets),
    ("other-processes", other_processes),
    ("shared-devices", shared_devices),
    ("private-tmp", private_tmp),
    ("process-limit", process_limit),
    ("resource-limits", resource_limits),
    ("namespaces", namespaces),
    ("network", network),
];

struct Verdict(Enforcement, String, &'static str);

fn enforced(reason: impl Into<String>) -> Verdict {
    Verdict(Enforcement::Enforced, reason.into(), "")
}

fn partial(reason: impl Into<String>, fix: &'static str) -> Verdict {
    Verdict(Enforcement::Partial, reason.into(), fix)
}

fn unavailable(reason: impl Into<String>, fix: &'static str) -> Verdict {
    Verdict(Enforcement::Unavailable, reason.into(), fix)
}

/// The network is listed only if the policy restricts it.
pub(super) fn all(applied: &Confinement) -> Vec<Guarantee> {
    let cap = applied.abi.cap.filter(|_| !applied.no_sandbox).map(|cap| {
        let reason = format!("AGENTD_LANDLOCK_ABI caps the Landlock ABI at {cap}");
        ("landlock-abi", partial(reason, "unset AGENTD_LANDLOCK_ABI"))
    });
    (GUARANTEES.into_iter())
        .filter(|(name, _)| *name != "network" || applied.reach != Reach::Everything)
        .map(|(name, judge)| (name, if applied.no_sandbox { unconfined } else { judge }(applied)))
        .chain(cap)
        .map(|(name, Verdict(status, reason, fix))| Guarantee {
            name: name.into(),
            status,
            reason,
            fix: fix.into(),
        })
        .collect()
}

fn layout(applied: &Confinement) -> Option<&Layout> {
    applied.namespaces.as_ref().ok()
}

fn unconfined(applied: &Confinement) -> Verdict {
    let reason = match applied.abi.version {
        0 => format!("--no-sandbox was given, and {}", applied.abi.why_absent()),
        _ => "--no-sandbox was given".into(),
    };
    unavailable(reason, "leave out --no-sandbox, on a kernel with Landlock")
}

fn file_reads(applied: &Confinement) -> Verdict {
    let reason = "only the policy's paths and the system's can be read";
    match applied.uid {
        0 => partial(
            format!("{reason}, but as root that includes secrets such as /etc/shadow"),
            NOT_ROOT,
        ),
        _ => enforced(reason),
    }
}

fn file_writes(applied: &Confinement) -> Verdict {
    let cost = match applied.abi.version {
        1 => "; below ABI 2, truncate(2) and moves between directories fail on those too",
        2 => "; below ABI 3, truncate(2) fails on those too",
        _ => "",
    };
    enforced(format!("only the policy's paths and the usual devices can be written{cost}"))
}

fn file_metadata(applied: &Confinement) -> Verdict {
    match layout(applied) {
        Some(_) => enforced(
            "outside the writable paths, files can be looked up, but their modes, owners, times \
             and extended attributes cannot be changed",
        ),
        None => partial(
            "outside the policy, files can still be looked up, and the user's own can have their \
             modes, times and extended attributes changed",
            OWN_USER,
        ),
    }
}

fn git_settings(applied: &Confinement) -> Verdict {
    let review = "look at .git before you run Git on the workspace outside the sandbox";
    let Some(layout) = layout(applied) else {
        return unavailable("a repository's hooks and config can be written", USE_NAMESPACES);
    };
    let protected: Vec<_> = (layout.mounts.iter().filter(|mount| mount.kind == Kind::Protected))
        .filter_map(|mount| mount.path().file_name()?.to_str())
        .collect();
    if protected.is_empty() {
        return unavailable("there were no hooks or config to protect at the start", review);
    }
    let reason = format!(
        "these of the repository's files cannot be changed or moved: {}; a new commondir file or \
         a nested repository can still lead Git to others",
        protected.join(", ")
    );
    partial(reason, review)
}

fn privileges(applied: &Confinement) -> Verdict {
    enforced(format!("user {} has no capabilities, and can gain none", applied.uid))
}

fn system_calls(_: &Confinement) -> Verdict {
    enforced(
        "tracing, namespaces, mounts, io_uring, keyrings, BPF, terminal injection, unusual socket \
         families, and 32-bit and x32 calls are denied",
    )
}

fn signals(applied: &Confinement) -> Verdict {
    let fix = "use Linux 6.12 or newer";
    match (applied.abi.version, layout(applied)) {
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

fn unix_sockets(applied: &Confinement) -> Verdict {
    let fix = "use a kernel with Landlock ABI 9, or keep sockets such as Docker's from this user";
    let reachable = |what| format!("below Landlock ABI 9, {what} can be reached");
    match (applied.abi.version, layout(applied)) {
        (9.., None) => enforced("only its own and those in writable paths can be reached"),
        // Landlock extends the rights of a private directory to what is mounted below it.
        (9.., Some(_)) => enforced(
            "only its own, those in writable paths and those in readable paths below /tmp or \
             /dev/shm can be reached",
        ),
        (6.., None) => partial(reachable("any socket file open to the user"), fix),
        (_, None) => unavailable(
            "below Landlock ABI 6, any Unix socket open to the user can be reached",
            fix,
        ),
        (version, Some(layout)) => {
            let covered =
                if layout.replaces(TMP) { "/tmp and the daemon's" } else { "the daemon's" };
            let is_scoped = version >= 6 || layout.own_network;
            let more = if is_scoped { "" } else { ", and any abstract socket," };
            let files = format!("any socket file open to the user outside {covered} directories");
            partial(reachable(&format!("{files}{more}")), fix)
        }
    }
}

fn other_processes(applied: &Confinement) -> Verdict {
    match layout(applied) {
        Some(_) => enforced("no process outside the sandbox is visible"),
        None => partial(
            "their memory and environment are unreadable, but their command lines are visible and \
             their priority can be lowered",
            OWN_USER,
        ),
    }
}

fn shared_devices(applied: &Confinement) -> Verdict {
    let devices = "/dev/shm, System V IPC and the terminals in /dev/pts";
    match layout(applied) {
        Some(layout) if layout.replaces("/dev/shm") && layout.replaces("/dev/pts") => {
            enforced(format!("{devices} are the sandbox's own"))
        }
        Some(_) => partial(
            "System V IPC is the sandbox's own, but /dev/shm or /dev/pts is the host's",
            "make both plain directories, and leave them out of the policy",
        ),
        None => {
            unavailable(format!("{devices} are shared with the user's other processes"), OWN_USER)
        }
    }
}

fn private_tmp(applied: &Confinement) -> Verdict {
    match layout(applied) {
        Some(layout) if layout.replaces(TMP) => enforced("/tmp is the sandbox's own"),
        Some(_) => partial(
            "TMPDIR is private, but /tmp is the host's",
            "make /tmp a plain directory, and leave it out of the policy",
        ),
        None => partial(
            "TMPDIR is private, but a program that insists on /tmp fails unless the policy names it",
            USE_NAMESPACES,
        ),
    }
}

fn process_limit(applied: &Confinement) -> Verdict {
    let most = limits::processes(&applied.limits);
    let baseline = if applied.limits.processes.is_some() { "the user" } else { "the machine" };
    match limits::counted(applied) {
        Counted::Sandbox => enforced(format!("at most {most} processes and threads")),
        Counted::User => partial(
            format!(
                "at most {most} processes and threads more than {baseline} had at the start, and \
                 the user's others count too"
            ),
            USE_NAMESPACES,
        ),
        Counted::Nobody => unavailable("the kernel does not limit root's processes", NOT_ROOT),
    }
}

fn resource_limits(applied: &Confinement) -> Verdict {
    let files = limits::open_files(&applied.limits);
    let core = limits::core_bytes(&applied.limits);
    enforced(format!("each process has at most {files} open files and {core} bytes of core file"))
}

fn namespaces(applied: &Confinement) -> Verdict {
    match &applied.namespaces {
        Ok(layout) if layout.own_network => enforced("user, mount, PID, IPC, UTS and network"),
        Ok(_) => enforced("user, mount, PID, IPC and UTS"),
        Err(Absence::TurnedOff) => {
            unavailable("the policy turns them off", "leave out --namespaces off")
        }
        Err(Absence::Failed(reason)) => {
            unavailable(reason, "run where this user may create user namespaces and mount in them")
        }
    }
}

fn network(applied: &Confinement) -> Verdict {
    match (applied.sockets(), layout(applied), &applied.reach) {
        (_, Some(_), Reach::Hosts(_)) => enforced(
            "a proxy for the allowed hosts is the only way out; the sandbox has its own loopback",
        ),
        (_, Some(_), _) => enforced("only the sandbox's own loopback can be reached"),
        (Sockets::None, ..) => enforced("no IP socket can be opened, not even on loopback"),
        (Sockets::ProxyPort, ..) => partial(
            "only TCP to the proxy's port is allowed, but at any address; nothing can listen, on \
             loopback or on a Unix socket",
            USE_NAMESPACES,
        ),
        (Sockets::Any, ..) => unavailable(
            "without namespaces and below Landlock ABI 4, any host can be reached",
            "use the namespace tier, or Linux 6.7 or newer",
        ),
    }
}
