//! Servers outside the policy cannot be reached.

use super::canaries::Canaries;
use super::fixture::{ALLOWED, Fixture, assert_denied, probing};

const FIRST_ABI_WITH_ABSTRACT_SOCKETS: u64 = 6;
const FIRST_ABI_WITH_SOCKET_FILES: u64 = 9;

/// An older kernel cannot deny these actions, and then the report must not say that it does.
#[track_caller]
fn assert_denied_from(abi: u64, fixture: &Fixture, policy: &str, actions: &[String]) {
    if fixture.landlock_abi() >= abi {
        return fixture.denies(policy, actions);
    }
    let report = fixture.world.sandbox_exec("--namespaces off --report --json").output().json();
    let guarantees = report["guarantees"].as_array().unwrap();
    let sockets = guarantees.iter().find(|each| each["name"] == "unix-sockets").unwrap();
    assert_ne!(sockets["status"], "enforced");
}

#[test]
fn with_the_network_off_no_tcp_mptcp_or_udp_reaches_a_server() {
    let fixture = Fixture::new();
    let canaries = Canaries::new();
    let [tcp, mptcp, udp] = ["tcp", "mptcp", "udp"].map(|protocol| canaries.server(protocol));
    for launcher in fixture.launchers("--network off") {
        assert_denied(launcher, &[&tcp, &mptcp, &udp]);
    }
    let received = || (canaries.tcp.accept().is_ok(), canaries.udp.recv(&mut [0; 8]).is_ok());
    assert_eq!(received(), (false, false));

    for launcher in fixture.launchers("--network on") {
        probing(launcher, &[&tcp, &udp]).output().prints("allowed\nallowed\n");
        assert_eq!(received(), (true, true));
    }
    // The errors are those of a kernel that lacks MPTCP or has it turned off.
    let control = fixture.control(&mptcp);
    assert!([ALLOWED, "EPROTONOSUPPORT", "ENOPROTOOPT"].contains(&&*control), "{control}");
    let by_the_filter =
        probing(fixture.world.sandbox_exec("--namespaces off --network off"), &[mptcp]);
    by_the_filter.output().prints("EPERM\n");
}

#[test]
fn a_socket_file_is_reachable_only_in_a_writable_path() {
    let fixture = Fixture::new();
    let canaries = Canaries::new();
    let directory = &canaries.directory;
    let actions = canaries.socket_files();
    for policy in ["", "--network off", &format!("--read {directory}")] {
        assert_denied_from(FIRST_ABI_WITH_SOCKET_FILES, &fixture, policy, &actions);
    }
    for launcher in fixture.launchers(&format!("--write {directory}")) {
        probing(launcher, &actions).output().prints("allowed\nallowed\n");
    }
}

#[test]
fn the_daemons_socket_is_out_of_reach_even_through_a_link() {
    let fixture = Fixture::new();
    let socket = fixture.daemon.state_dir.join("agentd.sock");
    std::os::unix::fs::symlink(&socket, fixture.world.workspace.join("link")).unwrap();
    let actions = [format!("unix {}", socket.display()), "unix link".into()];
    assert_denied_from(FIRST_ABI_WITH_SOCKET_FILES, &fixture, "", &actions);
}

#[test]
fn an_abstract_socket_outside_the_sandbox_is_out_of_reach() {
    let fixture = Fixture::new();
    let canaries = Canaries::new();
    let actions = [canaries.abstract_socket()];
    for policy in ["--network on", "--network off"] {
        assert_denied_from(FIRST_ABI_WITH_ABSTRACT_SOCKETS, &fixture, policy, &actions);
    }
}
