//! The seccomp filter denies the system calls that would bypass Landlock.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use super::fixture::{ALLOWED, Fixture, PROBE, TIERS, is_root, probing};

/// Asserts that each action gets `answer` in a sandbox. Unconfined, each must work, unless this machine
/// refuses it to everyone with one of `host_refusals`.
#[track_caller]
fn assert_answer(fixture: &Fixture, actions: &[&str], answer: &str, host_refusals: &[&str]) {
    for launcher in fixture.launchers("") {
        probing(launcher, actions).output().prints(format!("{answer}\n").repeat(actions.len()));
    }
    for action in actions {
        let control = fixture.control(action);
        assert!(control == ALLOWED || host_refusals.contains(&&*control), "{action}: {control}");
    }
}

/// Asserts that it is the sandbox's filter that gives `answer`, and not a missing capability, the
/// kernel or a container's filter.
///
/// agentd runs under the probe's marking filter, which answers `EDOM` to each call that the sandbox's
/// filter lets through. The control runs with `--no-sandbox`, where every call must get that answer.
#[track_caller]
fn assert_answer_is_the_filters(actions: &[impl AsRef<str>], answer: &str) {
    let fixture = Fixture::with(|world, launcher| {
        launcher.under(&world.program(world.workspace.join(PROBE)).arg("--marking"))
    });
    for (policy, expected) in [("", answer), ("--no-sandbox", "EDOM")] {
        for launcher in fixture.launchers(policy) {
            let output = probing(launcher, actions).output();
            output.prints(format!("{expected}\n").repeat(actions.len()));
        }
    }
}

#[test]
fn the_agents_own_processes_can_be_traced() {
    assert_answer(&Fixture::new(), &["ptrace", "process-vm-read"], ALLOWED, &[]);
}

#[test]
fn no_namespace_can_be_made() {
    let fixture = Fixture::new();
    // These come from Docker's filter, or from a limit of zero namespaces.
    let host_refusals = ["EPERM", "ENOSYS", "ENOSPC"];
    for (call, answer) in [("unshare", "EPERM"), ("clone", "EPERM"), ("clone3", "ENOSYS")] {
        let actions = ["user", "mount", "network"].map(|kind| format!("{call} {kind}"));
        assert_answer(&fixture, &actions.each_ref().map(String::as_str), answer, &host_refusals);
        assert_answer_is_the_filters(&actions, answer);
    }
}

#[test]
fn unusual_socket_families_are_denied_with_the_network_on() {
    let fixture = Fixture::new();
    assert_answer(&fixture, &["socket uevent", "socket generic-netlink"], "EPERM", &[]);
    // These need a kernel module, and a container's filter may deny them.
    let optional = ["socket vsock", "socket crypto"];
    assert_answer(&fixture, &optional, "EPERM", &["EAFNOSUPPORT", "EPERM"]);
    assert_answer_is_the_filters(&optional, "EPERM");
}

#[test]
fn packet_sockets_are_denied_by_the_filter() {
    let actions = ["socket packet", "socket packet-by-type"];
    // Unconfined, they need `CAP_NET_RAW` and a kernel module.
    assert_answer(&Fixture::new(), &actions, "EPERM", &["EAFNOSUPPORT", "EPERM"]);
    assert_answer_is_the_filters(&actions, "EPERM");
}

#[test]
fn raw_ip_sockets_are_denied_by_the_filter() {
    let actions = ["socket raw-ip", "socket raw-ipv6"];
    // Unconfined, they need `CAP_NET_RAW`, and the kernel may have no IPv6.
    assert_answer(&Fixture::new(), &actions, "EPERM", &["EAFNOSUPPORT", "EPERM"]);
    assert_answer_is_the_filters(&actions, "EPERM");
}

#[test]
fn a_call_that_the_filter_allows_still_fails_if_it_needs_a_capability() {
    let host_refusals: &[&str] = if is_root() { &[] } else { &["EPERM"] };
    assert_answer(&Fixture::new(), &["use-capability"], "EPERM", host_refusals);
}

#[test]
fn mounts_keyrings_bpf_and_other_privileged_calls_are_denied_by_the_filter() {
    let names = [
        "pidfd_getfd",
        "setns",
        "mount",
        "umount2",
        "pivot_root",
        "open_tree",
        "move_mount",
        "fsopen",
        "fspick",
        "fsmount",
        "open_tree_attr",
        "mount_setattr",
        "open_by_handle_at",
        "bpf",
        "perf_event_open",
        "userfaultfd",
        "syslog",
        "keyctl",
        "add_key",
        "request_key",
    ];
    assert_answer_is_the_filters(&names.map(|name| format!("call {name}")), "EPERM");
}

#[test]
fn io_uring_and_x32_calls_are_stopped_before_they_reach_the_kernel() {
    assert_answer(&Fixture::new(), &["io-uring", "x32"], "ENOSYS", &["ENOSYS", "EPERM"]);
    let actions = ["io-uring", "call io_uring_enter", "call io_uring_register", "x32"];
    assert_answer_is_the_filters(&actions, "ENOSYS");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_call_ends_the_process() {
    let fixture = Fixture::new();
    let answer = match fixture.control("i386").as_str() {
        ALLOWED => "SIGSYS",
        // The kernel has no 32-bit entry, so the instruction faults before any filter runs.
        "SIGSEGV" => "SIGSEGV",
        control => panic!("the control got {control}"),
    };
    assert_answer(&fixture, &["i386"], answer, &["SIGSEGV"]);
}

#[test]
fn nothing_can_be_typed_into_the_users_terminal() {
    let fixture = Fixture::new();
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let path = ptsname_r(&master).unwrap();
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let terminal = File::options().read(true).custom_flags(flags).open(&path).unwrap();
    let has_input = || (&terminal).read(&mut [0; 16]).is_ok();
    let script = r#"exec setsid --wait --ctty "$@" <> "$0""#;
    let on_terminal = fixture.world.program("sh").arg("-c").arg(script).arg(&path);

    for action in ["type", "type-disguised"] {
        for tier in TIERS {
            let confined = probing(fixture.world.sandbox_exec(tier), &[action]);
            confined.under(&on_terminal).output().prints("EPERM\n");
            assert!(!has_input());
        }
        let control = fixture.unconfined().arg(action).under(&on_terminal).output();
        // With `dev.tty.legacy_tiocsti` off the kernel refuses too, but with another error.
        control.prints(if has_input() { "allowed\n" } else { "EIO\n" });
    }
}
