//! In a container with a limit on its memory, the daemon kills a tool before the kernel has to.

use agentd_tests::{ContainerDaemon, World};

/// Prints how often the kernel has killed in the container, under either version of cgroups.
const KERNEL_KILLS: &str = "cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null | grep '^oom_kill '";
/// `tail` keeps a line in memory until it ends.
const HOG: &str = "head -c 2G /dev/zero | tail > /dev/null";

#[test]
fn a_tool_that_takes_all_the_memory_is_killed_alone_and_its_agent_is_told() {
    let world = World::on_s3();
    let daemon = ContainerDaemon::start(&world, "--memory 700m --memory-swap 700m", "");
    daemon.shell("mkdir /workspace/repo");
    let session = daemon.agentd("run --mode rpc -C /workspace/repo").detach();
    session.events().until_state("idle");
    let agent = session.call("inspect")["pid"].clone();

    assert!(session.ask(&format!("run: {HOG}; echo status $?")).contains("status 137"));
    let why = "its container was about to reach its limit of 700 MiB";
    assert!(session.history_of("notice")[0]["text"].as_str().unwrap().ends_with(why));
    assert!(world.model.requests().iter().any(|request| request.body.contains(why)));
    assert_eq!(session.call("inspect")["pid"], agent);
    assert_eq!(daemon.shell(KERNEL_KILLS), "oom_kill 0\n");

    // The control: outside a session, the same command meets the kernel.
    daemon.shell(&format!("{HOG} || true"));
    assert_ne!(daemon.shell(KERNEL_KILLS), "oom_kill 0\n");
}
