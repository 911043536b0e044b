//! Denies the system calls that would bypass Landlock, or that expose risky parts of the kernel.

use std::collections::BTreeMap;
use std::io;
use std::num::TryFromIntError;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{c_int, c_long};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::AllowedSockets;

/// This call came with Linux 6.15, and has the same number on every architecture.
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// These calls fail with `EPERM`, whatever their arguments are.
///
/// `ptrace` is not among them. Landlock keeps it within the sandbox, and the spawner is not dumpable.
const ALWAYS_DENIED: &[c_long] = &[
    libc::SYS_pidfd_getfd,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_fsmount,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];

/// A filter cannot see the arguments of these calls. They fail with `ENOSYS`, which makes programs
/// fall back to older calls that it can inspect.
const REPORTED_MISSING: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

const NEW_NAMESPACE_FLAGS: &[c_int] = &[
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// x32 calls report the same architecture as x86-64 calls, but have this bit set in their number.
const X32_BIT: u32 = 0x4000_0000;
/// The kernel's `O_ACCMODE`. musl's constant also has `O_PATH`, so a rule that used it would not
/// match.
const ACCESS_MODE_MASK: c_int = libc::O_WRONLY | libc::O_RDWR;
/// The bits of `socket`'s second argument that hold the type. The other bits are flags.
const SOCKET_TYPE_MASK: c_int = 0xf;
/// An obsolete socket type. The kernel turns an `AF_INET` socket of this type into a packet socket.
const SOCK_PACKET: c_int = 10;
const FIRST_ABI_WITH_TRUNCATE: u32 = 3;
const FIRST_ABI_WITH_IOCTL: u32 = 5;

/// The rules for each system call. A call is denied if any of its rules matches, or if its list of
/// rules is empty.
type Denials = BTreeMap<c_long, Vec<SeccompRule>>;

/// Installs the filter in this process. `abi` is the version of Landlock that is in use.
pub(super) fn install(abi: u32, sockets: AllowedSockets) -> Result<(), Box<dyn std::error::Error>> {
    let mut denials = general_denials()?;
    denials.extend(socket_denials(sockets)?);
    let mut missing = REPORTED_MISSING.to_vec();
    if abi < FIRST_ABI_WITH_IOCTL {
        denials.extend(old_landlock_denials(abi)?);
        missing.push(libc::SYS_openat2);
    }
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(denials, SeccompAction::Allow, denied, architecture)?;
    let mut program = deny_by_number(&missing)?;
    program.extend(BpfProgram::try_from(filter)?);
    Ok(seccompiler::apply_filter(&program)?)
}

/// Installs a second filter, which holds each `bind`, each `connect` and each `socket` of an IP family
/// for the socket broker. Returns its listener. A denial by the other filter comes first.
pub(super) fn hold_socket_calls() -> io::Result<OwnedFd> {
    const FIRST_ARGUMENT_OFFSET: u32 = 16;
    let load = |offset| statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset);
    let skip_if_equal = |value: c_long, jt, jf| sock_filter {
        code: (libc::BPF_JMP | libc::BPF_JEQ) as u16,
        jt,
        jf,
        k: value as u32,
    };
    let mut program = [
        load(0),
        skip_if_equal(libc::SYS_connect, 5, 0),
        skip_if_equal(libc::SYS_bind, 4, 0),
        skip_if_equal(libc::SYS_socket, 0, 4),
        load(FIRST_ARGUMENT_OFFSET),
        skip_if_equal(libc::AF_INET.into(), 1, 0),
        skip_if_equal(libc::AF_INET6.into(), 0, 1),
        statement(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF),
        statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW),
    ];
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    // With the second flag, a signal cannot restart a call that the broker has begun to carry out.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: both crates' instructions have the kernel's layout, and the program outlives the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    let listener = nix::errno::Errno::result(result)?;
    // SAFETY: the descriptor was just opened, and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

fn general_denials() -> Result<Denials, BackendError> {
    let mut denials = Denials::new();
    let new_namespace = NEW_NAMESPACE_FLAGS
        .iter()
        .map(|&flag| all_of([arg(0).has_flag(flag)]))
        .collect::<Result<Vec<_>, _>>()?;
    denials.insert(libc::SYS_clone, new_namespace.clone());
    denials.insert(libc::SYS_unshare, new_namespace);

    // The first two requests inject input into a terminal. The third makes the kernel load the
    // module of a line discipline.
    let requests = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD]
        .map(|request| all_of([arg(1).is(request as c_int)]));
    denials.insert(libc::SYS_ioctl, requests.into_iter().collect::<Result<_, _>>()?);

    // Lowering another process's limits can end it, just as a signal can.
    let other_process = SeccompCondition::new(0, Dword, Ne, 0)?;
    let sets_limit = SeccompCondition::new(2, Qword, Ne, 0)?;
    denials.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![other_process, sets_limit])?]);
    Ok(denials)
}

/// The arguments of `socket`.
const FAMILY: Argument = arg(0);
const TYPE: Argument = arg(1);
const PROTOCOL: Argument = arg(2);

fn socket_denials(sockets: AllowedSockets) -> Result<Denials, BackendError> {
    let families: &[c_int] = match sockets {
        AllowedSockets::None => &[libc::AF_UNIX, libc::AF_NETLINK],
        _ => &[libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6],
    };
    let other_family = all_of(families.iter().map(|&family| FAMILY.is_not(family)))?;
    // Routing netlink is allowed, because resolvers and runtimes list the interfaces through it.
    let other_netlink =
        all_of([FAMILY.is(libc::AF_NETLINK), PROTOCOL.is_not(libc::NETLINK_ROUTE)])?;
    // Raw IP sockets and packet sockets also need `CAP_NET_RAW`, which the process does not have.
    // The filter denies them too, so that either mechanism is enough.
    let raw_ip = all_of([
        FAMILY.is_not(libc::AF_UNIX),
        FAMILY.is_not(libc::AF_NETLINK),
        TYPE.masked_is(SOCKET_TYPE_MASK, libc::SOCK_RAW),
    ])?;
    let packet = all_of([TYPE.masked_is(SOCKET_TYPE_MASK, SOCK_PACKET)])?;
    let mut denials = Denials::from([
        (libc::SYS_socket, vec![other_family, other_netlink, raw_ip, packet]),
        (libc::SYS_socketpair, vec![all_of([FAMILY.is_not(libc::AF_UNIX)])?]),
    ]);
    match sockets {
        AllowedSockets::Brokered => {
            deny_port_rule_bypasses(&mut denials)?;
            // A process that outlived the broker could otherwise take its place.
            let new_listener = arg(1).has_flag(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int);
            denials.insert(libc::SYS_seccomp, vec![all_of([new_listener])?]);
        }
        AllowedSockets::ProxyPort => {
            deny_port_rule_bypasses(&mut denials)?;
            // `listen` binds a socket that is not yet bound. A filter cannot tell what kind of socket a
            // descriptor is, so none may listen.
            denials.insert(libc::SYS_listen, Vec::new());
        }
        AllowedSockets::Any | AllowedSockets::None => {}
    }
    Ok(denials)
}

/// Landlock's port rules check only `connect` and `bind`, and only on plain TCP sockets. This denies
/// other protocols (including MPTCP), and a send that connects (TCP Fast Open).
fn deny_port_rule_bypasses(denials: &mut Denials) -> Result<(), BackendError> {
    let socket = denials.entry(libc::SYS_socket).or_default();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let other_protocol =
            [FAMILY.is(family), PROTOCOL.is_not(0), PROTOCOL.is_not(libc::IPPROTO_TCP)];
        socket.push(all_of(other_protocol)?);
        // Every socket type except SOCK_STREAM has one of these bits.
        for bit in [2, 4, 8] {
            socket.push(all_of([FAMILY.is(family), TYPE.has_flag(bit)])?);
        }
    }
    let fast_open = |flags: Argument| all_of([flags.has_flag(libc::MSG_FASTOPEN)]);
    denials.insert(libc::SYS_sendto, vec![fast_open(arg(3))?]);
    denials.insert(libc::SYS_sendmsg, vec![fast_open(arg(2))?]);
    denials.insert(libc::SYS_sendmmsg, vec![fast_open(arg(3))?]);
    Ok(())
}

/// Denies the file operations that old versions of Landlock do not check.
fn old_landlock_denials(abi: u32) -> Result<Denials, BackendError> {
    let checks_truncation = abi >= FIRST_ABI_WITH_TRUNCATE;
    let open_rules = |flags: Argument| -> Result<_, BackendError> {
        // An open for neither reading nor writing needs no right, yet allows `ioctl` on any device.
        let mut rules = vec![all_of([flags.masked_is(ACCESS_MODE_MASK, ACCESS_MODE_MASK)])?];
        if !checks_truncation {
            // This empties a file without opening it for writing.
            let mask = ACCESS_MODE_MASK | libc::O_TRUNC;
            rules.push(all_of([flags.masked_is(mask, libc::O_RDONLY | libc::O_TRUNC)])?);
        }
        Ok(rules)
    };
    let mut denials = Denials::new();
    denials.insert(libc::SYS_openat, open_rules(arg(2))?);
    #[cfg(target_arch = "x86_64")]
    denials.insert(libc::SYS_open, open_rules(arg(1))?);
    if !checks_truncation {
        denials.insert(libc::SYS_truncate, Vec::new());
    }
    Ok(denials)
}

/// An `int` argument of a system call. The kernel ignores the upper 32 bits of such an argument, so
/// the conditions on it must ignore them too.
#[derive(Clone, Copy)]
struct Argument {
    index: u8,
}

type Condition = Result<SeccompCondition, BackendError>;

const fn arg(index: u8) -> Argument {
    Argument { index }
}

impl Argument {
    fn is(self, value: c_int) -> Condition {
        self.compare(Eq, value)
    }

    fn is_not(self, value: c_int) -> Condition {
        self.compare(Ne, value)
    }

    fn masked_is(self, mask: c_int, value: c_int) -> Condition {
        self.compare(MaskedEq(mask as u64), value)
    }

    fn has_flag(self, flag: c_int) -> Condition {
        self.masked_is(flag, flag)
    }

    fn compare(self, operator: SeccompCmpOp, value: c_int) -> Condition {
        SeccompCondition::new(self.index, Dword, operator, value as u64)
    }
}

/// A rule that matches if all of its conditions hold.
fn all_of(conditions: impl IntoIterator<Item = Condition>) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(conditions.into_iter().collect::<Result<_, _>>()?)
}

/// A comparison of the system call's number with `number`.
struct NumberTest {
    /// A BPF jump operator, such as `BPF_JEQ`.
    operator: u32,
    number: u32,
}

/// Builds the first part of the filter. It returns `ENOSYS` for x32 calls and for `missing`, returns
/// `EPERM` for [`ALWAYS_DENIED`], and falls through for every other call.
///
/// `seccompiler` is not used for this part. It allows only one error number in a filter, and cannot
/// test for a range of numbers. It also spends five instructions on each call, and the kernel
/// compiles every instruction at every start.
fn deny_by_number(missing: &[c_long]) -> Result<BpfProgram, TryFromIntError> {
    let equals = |&call: &c_long| NumberTest { operator: libc::BPF_JEQ, number: call as u32 };
    let mut missing: Vec<_> = missing.iter().map(equals).collect();
    missing.push(NumberTest { operator: libc::BPF_JGE, number: X32_BIT });
    let denied: Vec<_> = ALWAYS_DENIED.iter().map(equals).collect();

    let load_number = statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0);
    let mut program = vec![load_number];
    push_denial(&mut program, &missing, libc::ENOSYS)?;
    push_denial(&mut program, &denied, libc::EPERM)?;
    Ok(program)
}

/// Appends one instruction for each test, and then one that returns `errno`. A test that matches
/// jumps to the return. If the last test does not match, it jumps over the return.
fn push_denial(
    program: &mut BpfProgram,
    tests: &[NumberTest],
    errno: c_int,
) -> Result<(), TryFromIntError> {
    for (index, test) in tests.iter().enumerate() {
        let tests_left = tests.len() - index - 1;
        program.push(sock_filter {
            code: (libc::BPF_JMP | test.operator) as u16,
            jt: tests_left.try_into()?,
            jf: u8::from(tests_left == 0),
            k: test.number,
        });
    }
    program.push(statement(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32));
    Ok(())
}

/// A BPF instruction that is not a jump.
fn statement(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}
