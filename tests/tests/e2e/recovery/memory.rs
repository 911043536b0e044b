//! A daemon's memory does not grow with the number of threads that have done its work.

use std::{fs, thread};

use agentd_tests::World;

/// The address space that glibc reserves for each further heap, and that of a thread's stack.
const HEAP_KIB: u64 = 64 << 10;
const STACK_KIB: u64 = 2 << 10;

/// The soak shows the growth itself, which takes minutes. This test counts the reserved heaps,
/// which are its cause and show at once.
#[test]
fn concurrent_work_does_not_multiply_the_heaps_that_keep_freed_memory() {
    let world = World::new();
    let daemon = world.daemon();
    let reserved = || {
        let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
        let field = |name| -> u64 {
            let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            value.split_whitespace().next().unwrap().parse().unwrap()
        };
        field("VmSize:") - field("Threads:") * STACK_KIB
    };
    let before = reserved();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| daemon.agentd("run --mode rpc -- cat").detach().hibernate());
        }
    });
    let after = reserved();
    assert!(after < before + 2 * HEAP_KIB, "from {before} KiB to {after} KiB");
}
