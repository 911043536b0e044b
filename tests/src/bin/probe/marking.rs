//! Tells a denial from an absence, which both read as `ENOSYS`.
//!
//! This filter stands in for the kernel, and answers `EDOM` to the calls that a kernel may lack.
//! When two filters refuse a call, the newer one's answer wins. So `EDOM` means that the call got
//! past every filter that came after this one.

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{sock_filter, sock_fprog};
use nix::errno::Errno;
use nix::sys::prctl::set_no_new_privs;

use crate::system_calls::X32_BIT;

pub fn exec(program: &str, arguments: &[String]) {
    let instruction = |code: u32, jt, k| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut instructions = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE, 2, X32_BIT),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EDOM as u32),
    ];
    let filter = sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    set_no_new_privs().expect("give up new privileges");
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the filter, which is live and has the stated length.
    let installed = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) };
    Errno::result(installed).expect("install the filter");
    panic!("cannot run {program}: {}", Command::new(program).args(arguments).exec());
}
