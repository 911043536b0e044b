//! A session can trace its own processes, and no other.

use agentd_tests::World;

use super::{assert_same_everywhere, launchers};

/// Attaches to the process `$1` without stopping it, and prints what the kernel answers.
const SEIZE: &str = "import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
failed = libc.ptrace(0x4206, int(sys.argv[1]), 0, 0)
print(errno.errorcode[ctypes.get_errno()] if failed else 'attached')";

#[test]
fn a_program_with_the_address_sanitizer_runs() {
    let world = World::new();
    world.write("main.c", "#include <stdio.h>\nint main(void) { puts(\"ran\"); }\n");
    world.shell("cc -fsanitize=address main.c -o sanitized");
    assert_same_everywhere(&world, "./sanitized", "ran\n");
}

#[test]
fn neither_the_spawner_nor_a_process_outside_can_be_traced() {
    let world = World::new();
    world.write("seize.py", SEIZE);
    let daemon = world.daemon();
    // It allows any tracer, so that the control also works where Yama is on.
    let outside = "import ctypes, os, sys
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
print(os.getpid(), flush=True)
sys.stdin.read()";
    let outside = world.program("python3").arg("-c").arg(outside).spawn();
    let pid = outside.until_stdout("\n");
    world.program("python3").arg("seize.py").words(&pid).output().prints("attached\n");
    for launcher in launchers(&world, &daemon) {
        let script = format!("python3 seize.py $PPID; python3 seize.py {pid}");
        let answers = launcher.sh(script).output().succeeds().text();
        assert!(["EPERM\nEPERM\n", "EPERM\nESRCH\n"].contains(&answers.as_str()), "{answers}");
    }
}
