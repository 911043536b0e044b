//! The system calls that lead around Landlock are refused.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use super::fixture::{ALLOWED, Fixture, PROBE, TIERS, probing};

/// Asserts the filter's own answer. The control works, unless this machine refuses it to everyone
/// with one of `host_refusals`.
#[track_caller]
fn assert_filtered(rig: &Fixture, actions: &[&str], answer: &str, host_refusals: &[&str]) {
    for launcher in rig.launchers("") {
        probing(launcher, actions).output().prints(format!("{answer}\n").repeat(actions.len()));
    }
    for action in actions {
        let control = rig.control(action);
        assert!(control == ALLOWED || host_refusals.contains(&&*control), "{action}: {control}");
    }
}

#[test]
fn not_even_the_agents_own_processes_can_be_traced() {
    assert_filtered(&Fixture::new(), &["ptrace", "process-vm-read"], "EPERM", &[]);
}

#[test]
fn no_namespace_can_be_made() {
    let rig = Fixture::new();
    // Docker's filter, or a limit of zero namespaces.
    let host_refusals = ["EPERM", "ENOSYS", "ENOSPC"];
    for (call, answer) in [("unshare", "EPERM"), ("clone", "EPERM"), ("clone3", "ENOSYS")] {
        let actions = ["user", "mount", "network"].map(|kind| format!("{call} {kind}"));
        assert_filtered(&rig, &actions.each_ref().map(String::as_str), answer, &host_refusals);
    }
}

#[test]
fn unusual_socket_families_are_denied_with_the_network_on() {
    let rig = Fixture::new();
    assert_filtered(&rig, &["socket uevent", "socket generic-netlink"], "EPERM", &[]);
    // These need a kernel module or a capability.
    let optional = ["socket vsock", "socket crypto", "socket packet", "socket raw-ip"];
    assert_filtered(&rig, &optional, "EPERM", &["EAFNOSUPPORT", "EPERM"]);
}

#[test]
fn io_uring_and_x32_calls_are_stopped_before_they_reach_the_kernel() {
    let actions = ["io-uring", "x32"];
    assert_filtered(&Fixture::new(), &actions, "ENOSYS", &["ENOSYS", "EPERM"]);

    // A kernel without them gives the same answer, so the probe marks each call that gets through.
    let rig = Fixture::with(|world, launcher| {
        launcher.under(&world.program(world.workspace.join(PROBE)).arg("--marking"))
    });
    for (policy, answers) in [("", "ENOSYS\nENOSYS\n"), ("--no-sandbox", "EDOM\nEDOM\n")] {
        for launcher in rig.launchers(policy) {
            probing(launcher, &actions).output().prints(answers);
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_call_ends_the_process() {
    let rig = Fixture::new();
    let answer = match rig.control("i386").as_str() {
        ALLOWED => "SIGSYS",
        // The kernel has no 32-bit entry, so the instruction faults before any filter runs.
        "SIGSEGV" => "SIGSEGV",
        control => panic!("the control got {control}"),
    };
    assert_filtered(&rig, &["i386"], answer, &["SIGSEGV"]);
}

#[test]
fn nothing_can_be_typed_into_the_users_terminal() {
    let rig = Fixture::new();
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let path = ptsname_r(&master).unwrap();
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let terminal = File::options().read(true).custom_flags(flags).open(&path).unwrap();
    let has_input = || (&terminal).read(&mut [0; 16]).is_ok();
    let script = r#"exec setsid --wait --ctty "$@" <> "$0""#;
    let on_terminal = rig.world.program("sh").arg("-c").arg(script).arg(&path);

    for action in ["type", "type-disguised"] {
        for tier in TIERS {
            let confined = probing(rig.world.sandbox_exec(tier), &[action]);
            confined.under(&on_terminal).output().prints("EPERM\n");
            assert!(!has_input());
        }
        let control = rig.unconfined().arg(action).under(&on_terminal).output();
        // With `dev.tty.legacy_tiocsti` off the kernel refuses too, but with another error.
        control.prints(if has_input() { "allowed\n" } else { "EIO\n" });
    }
}
