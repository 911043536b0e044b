//! Denies the system calls that lead around Landlock, or deep into the kernel.

use std::collections::BTreeMap;
use std::num::TryFromIntError;

use libc::{c_int, c_long};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::Sockets;

/// From Linux 6.15, with one number on every architecture.
const SYS_OPEN_TREE_ATTR: c_long = 467;

const DENIED: &[c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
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

/// Calls whose arguments a filter cannot see. Told that they do not exist, programs fall back.
const ABSENT: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

const NEW_NAMESPACES: &[c_int] = &[
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// x32 calls share the architecture of x86-64 and differ by this bit in their number.
const X32_BIT: u32 = 0x4000_0000;
/// The kernel's `O_ACCMODE`. musl's also has `O_PATH`, so a rule made with it would not match.
const ACCESS_MODE: c_int = libc::O_WRONLY | libc::O_RDWR;
const FIRST_ABI_WITH_TRUNCATE: u32 = 3;
const FIRST_ABI_WITH_IOCTL: u32 = 5;

/// A call is denied if any of its rules matches, or if it has none.
type Denials = BTreeMap<c_long, Vec<SeccompRule>>;

pub(super) fn install(abi: u32, sockets: Sockets) -> Result<(), Box<dyn std::error::Error>> {
    let mut denials = general_denials()?;
    denials.extend(socket_denials(sockets)?);
    let mut absent = ABSENT.to_vec();
    if abi < FIRST_ABI_WITH_IOCTL {
        denials.extend(unseen_file_denials(abi)?);
        absent.push(libc::SYS_openat2);
    }
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(denials, SeccompAction::Allow, denied, architecture)?;
    let mut program = answer_by_number(&absent)?;
    program.extend(BpfProgram::try_from(filter)?);
    Ok(seccompiler::apply_filter(&program)?)
}

fn general_denials() -> Result<Denials, BackendError> {
    let mut denials = Denials::new();
    let namespaces = (NEW_NAMESPACES.iter())
        .map(|&flag| all_of([(0, MaskedEq(flag as u64), flag)]))
        .collect::<Result<Vec<_>, _>>()?;
    denials.insert(libc::SYS_clone, namespaces.clone());
    denials.insert(libc::SYS_unshare, namespaces);

    let request = |number| all_of([(1, Eq, number as c_int)]);
    // The first two type into a terminal. The third has the kernel load a line discipline's module.
    let requests = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD].map(request);
    denials.insert(libc::SYS_ioctl, requests.into_iter().collect::<Result<_, _>>()?);

    // Lowering another process's limits would end it as surely as a signal.
    let other_process = SeccompCondition::new(0, Dword, Ne, 0)?;
    let new_limit = SeccompCondition::new(2, Qword, Ne, 0)?;
    denials.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![other_process, new_limit])?]);
    Ok(denials)
}

/// Routing netlink stays, because resolvers and runtimes list the interfaces through it.
fn socket_denials(sockets: Sockets) -> Result<Denials, BackendError> {
    let families: &[c_int] = match sockets {
        Sockets::None => &[libc::AF_UNIX, libc::AF_NETLINK],
        _ => &[libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6],
    };
    let other_family = all_of(families.iter().map(|&family| (0, Ne, family)))?;
    let other_netlink = all_of([(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)])?;
    let mut denials = Denials::from([
        (libc::SYS_socket, vec![other_family, other_netlink]),
        (libc::SYS_socketpair, vec![all_of([(0, Ne, libc::AF_UNIX)])?]),
    ]);
    if sockets == Sockets::ProxyPort {
        close_ways_round_the_port(&mut denials)?;
    }
    Ok(denials)
}

/// Landlock judges only `connect` and `bind`, and only on plain TCP. That leaves other protocols
/// (MPTCP among them), a send that connects, and a `listen` that binds. A filter cannot tell what
/// kind of socket is to listen, so none may.
fn close_ways_round_the_port(denials: &mut Denials) -> Result<(), BackendError> {
    let has = |argument, bit: c_int| (argument, MaskedEq(bit as u64), bit);
    let socket = denials.entry(libc::SYS_socket).or_default();
    for family in [libc::AF_INET, libc::AF_INET6] {
        socket.push(all_of([(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
        // The type is the low four bits, and every type but SOCK_STREAM has one of these.
        for bit in [2, 4, 8] {
            socket.push(all_of([(0, Eq, family), has(1, bit)])?);
        }
    }
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        denials.insert(call, vec![all_of([has(flags, libc::MSG_FASTOPEN)])?]);
    }
    denials.insert(libc::SYS_listen, Vec::new());
    Ok(())
}

/// What early Landlock does not see: an open for neither reading nor writing, which needs no right
/// and allows `ioctl` on any device, and the ways to empty a file without opening it for writing.
fn unseen_file_denials(abi: u32) -> Result<Denials, BackendError> {
    let mut denials = Denials::new();
    let mut modes = vec![(ACCESS_MODE, ACCESS_MODE)];
    if abi < FIRST_ABI_WITH_TRUNCATE {
        denials.insert(libc::SYS_truncate, Vec::new());
        modes.push((ACCESS_MODE | libc::O_TRUNC, libc::O_RDONLY | libc::O_TRUNC));
    }
    let opens = |flags| {
        (modes.iter())
            .map(|&(mask, mode)| all_of([(flags, MaskedEq(mask as u64), mode)]))
            .collect::<Result<Vec<_>, _>>()
    };
    denials.insert(libc::SYS_openat, opens(2)?);
    #[cfg(target_arch = "x86_64")]
    denials.insert(libc::SYS_open, opens(1)?);
    Ok(denials)
}

/// A rule on `int` arguments, given by index. The kernel ignores their upper halves, so this must.
fn all_of(
    tests: impl IntoIterator<Item = (u8, SeccompCmpOp, c_int)>,
) -> Result<SeccompRule, BackendError> {
    let conditions = (tests.into_iter())
        .map(|(index, test, value)| SeccompCondition::new(index, Dword, test, value as u64));
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

/// Instructions that answer `ENOSYS` to x32 calls and to `absent`, deny those in [`DENIED`], and
/// otherwise fall through. `seccompiler` has one answer for each filter and no test for a range, and
/// spends five instructions on a call, each of which the kernel compiles at every start.
fn answer_by_number(absent: &[c_long]) -> Result<BpfProgram, TryFromIntError> {
    let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    let equals = |&call: &c_long| (libc::BPF_JEQ, call as u32);
    let absent = absent.iter().map(equals).chain([(libc::BPF_JGE, X32_BIT)]).collect();
    let denied: Vec<_> = DENIED.iter().map(equals).collect();
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0)];
    for (tests, errno) in [(absent, libc::ENOSYS), (denied, libc::EPERM)] {
        // A match jumps to the answer after the last test, and a miss of that test jumps over it.
        for (&(test, number), left) in tests.iter().zip((0..tests.len()).rev()) {
            let (matched, missed) = (left.try_into()?, u8::from(left == 0));
            program.push(instruction(libc::BPF_JMP | test, matched, missed, number));
        }
        program.push(instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | errno as u32));
    }
    Ok(program)
}
