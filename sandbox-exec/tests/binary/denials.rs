//! What a confined command cannot do. Each test has a control, which does the same thing unconfined.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use crate::fixture::{BINARY, Fixture, guarantee_status, run_ok, syscall_command};

#[test]
fn files_outside_the_workspace_cannot_be_changed() {
    let fixture = Fixture::new();
    for script in [
        "echo x > ../outside/new",
        "echo x >> ../outside/canary",
        "rm -r ../outside/canary",
        "mv ../outside/canary moved",
        "ln ../outside/canary linked",
        "ln -sf ../outside/canary link && echo x > link",
    ] {
        fixture.write("outside/canary", "alive");
        fixture.assert_denied(&["--read", "../outside"], script);
    }
    run_ok(&mut fixture.shell(&["--write", "../outside"], "echo x > ../outside/allowed"));
}

#[test]
fn the_home_and_the_state_directory_cannot_be_read() {
    let fixture = Fixture::new();
    fixture.write("home/.ssh/key", "secret");
    fixture.write("state/token", "secret");
    for script in ["cat ../home/.ssh/key", "ls ../home", "cat ../state/token"] {
        fixture.assert_denied(&[], script);
    }
}

#[test]
fn hidden_paths_stay_hidden_below_a_readable_directory() {
    let fixture = Fixture::new();
    fixture.write("outside/tool", "tool\n");
    fixture.write("outside/deep/state/token", "token\n");
    fixture.write("outside/deep/home/key", "key\n");
    std::os::unix::fs::symlink("deep/state", fixture.path("outside/link")).unwrap();
    let readable = |flags| {
        let script = "cd ../outside; cat tool deep/state/token link/token deep/home/key; true";
        let mut command = fixture.shell(flags, script);
        command
            .env("JAVA_HOME", fixture.path("outside"))
            .env("HOME", fixture.path("outside/deep/home"));
        run_ok(command.env("AGENTD_STATE_DIR", fixture.path("outside/deep/state")))
    };
    assert_eq!(readable(&[]), "tool\n");
    assert_eq!(readable(&["--no-sandbox"]), "tool\ntoken\ntoken\nkey\n");
}

#[test]
fn a_secret_that_a_variable_of_the_daemon_names_stays_hidden() {
    let fixture = Fixture::new();
    fixture.write("outside/tool", "tool\n");
    fixture.write("outside/secret", "secret\n");
    for name in ["AGENTD_TOKEN_FILE", "AGENTD_READ_TOKEN_FILE", "AGENTD_KEY_FILE"] {
        let readable = |flags| {
            let mut command = fixture.shell(flags, "cd ../outside; cat tool secret; true");
            command.env("JAVA_HOME", fixture.path("outside"));
            run_ok(command.env(name, fixture.path("outside/secret")))
        };
        assert_eq!(readable(&[]), "tool\n", "{name}");
        assert_eq!(readable(&["--no-sandbox"]), "tool\nsecret\n", "{name}");
    }
}

#[test]
fn a_link_in_the_workspace_does_not_widen_the_policy() {
    let fixture = Fixture::new();
    fixture.write("home/key", "secret");
    std::os::unix::fs::symlink("../home/key", fixture.path("workspace/docs")).unwrap();
    fixture.assert_denied(&["--read", "docs"], "cat docs");
}

#[test]
fn no_file_outside_can_be_truncated_at_any_abi() {
    let fixture = Fixture::new();
    let flags = libc::O_RDONLY | libc::O_TRUNC;
    let path = r#"my $path = "../outside/canary""#;
    let by_open =
        syscall_command(libc::SYS_openat, &format!("{}, {path}, {flags}", libc::AT_FDCWD));
    for script in [syscall_command(libc::SYS_truncate, &format!("{path}, 0")), by_open] {
        fixture.write("outside/canary", "alive");
        // With namespaces the canary is on a read-only mount, so only the base tier tests the filter.
        for tier in ["off", "auto"] {
            for abi in ["1", "2", "3"] {
                let mut command = fixture
                    .shell(&["--namespaces", tier, "--read", "../outside"], &format!("! {script}"));
                run_ok(command.env("AGENTD_LANDLOCK_ABI", abi));
                assert_eq!(fs::read(fixture.path("outside/canary")).unwrap(), b"alive");
            }
        }
        run_ok(&mut fixture.shell(&["--no-sandbox"], &script));
        assert_eq!(fs::read(fixture.path("outside/canary")).unwrap(), b"");
    }
}

#[test]
fn no_file_outside_can_be_opened_for_ioctl_where_landlock_does_not_check_ioctl() {
    let fixture = Fixture::new();
    fixture.write("outside/canary", "alive");
    let path = r#"my $path = "../outside/canary""#;
    // This access mode opens a file for neither reading nor writing.
    let flags = libc::O_WRONLY | libc::O_RDWR;
    let script = syscall_command(libc::SYS_openat, &format!("{}, {path}, {flags}", libc::AT_FDCWD));
    for abi in ["1", "2", "3", "4"] {
        let mut command = fixture.shell(&["--namespaces", "off"], &format!("! {script}"));
        run_ok(command.env("AGENTD_LANDLOCK_ABI", abi));
    }
    run_ok(&mut fixture.shell(&["--no-sandbox"], &script));
}

#[test]
fn a_new_terminal_can_be_resized_but_keeps_its_line_discipline() {
    let fixture = Fixture::new();
    let ioctl = |request| {
        syscall_command(libc::SYS_ioctl, &format!("0, {request}, $zeros")) + " <> /dev/ptmx"
    };
    fixture.assert_denied(&[], &ioctl(libc::TIOCSETD));
    run_ok(&mut fixture.shell(&[], &ioctl(libc::TIOCSWINSZ)));
}

#[test]
fn another_process_cannot_be_read_traced_or_limited() {
    let fixture = Fixture::new();
    let mut canary = fixture.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = canary.id();
    let no_core_dumps = format!("{pid}, {}, $zeros, 0", libc::RLIMIT_CORE);
    // A PID namespace hides the canary, so only the base tier tests Landlock and the filter here.
    for tier in [["--namespaces", "off"], ["--namespaces", "auto"]] {
        fixture.assert_denied(&tier, &format!("cat /proc/{pid}/environ"));
        fixture.assert_denied(&tier, &syscall_command(libc::SYS_prlimit64, &no_core_dumps));
    }
    canary.wait().unwrap();
}

#[test]
fn signals_and_unix_sockets_are_denied_exactly_where_the_report_says() {
    let fixture = Fixture::new();
    let mut canary = fixture.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let _listener = UnixListener::bind(fixture.path("outside/socket")).unwrap();
    let signal = format!("kill -CONT {}", canary.id());
    let connect =
        r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("../outside/socket") or die'"#;
    let base = ["--namespaces", "off"];
    for abi in (1..=fixture.kernel_abi()).map(|abi| abi.to_string()) {
        let report = fixture.report(&abi, &base);
        assert_eq!(report["landlockAbi"].to_string(), abi);
        assert_eq!(guarantee_status(&report, "landlock-abi"), "partial");
        for (name, script) in [("signals", signal.as_str()), ("unix-sockets", connect)] {
            let output =
                fixture.shell(&base, script).env("AGENTD_LANDLOCK_ABI", &abi).output().unwrap();
            let is_enforced = guarantee_status(&report, name) == "enforced";
            assert_eq!(output.status.success(), !is_enforced, "{name} at ABI {abi}");
        }
    }
    canary.wait().unwrap();
}

#[test]
fn the_network_can_be_turned_off() {
    let fixture = Fixture::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for protocol in ["tcp", "udp"] {
        let script = format!("echo > /dev/{protocol}/127.0.0.1/{port}");
        fixture.assert_denied(&["--network", "off", "--namespaces", "off"], &script);
        run_ok(&mut fixture.shell(&[], &script));
    }
    let pair = syscall_command(libc::SYS_socketpair, "1, 1, 0, $zeros");
    run_ok(&mut fixture.shell(&["--network", "off"], &pair));
}

#[test]
fn no_privilege_is_left() {
    let script =
        "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2";
    let none = "0000000000000000\n".repeat(4);
    assert_eq!(run_ok(&mut Fixture::new().shell(&[], script)), format!("{none}1\n2\n"));
}

#[test]
fn descriptors_and_variables_are_not_inherited() {
    let fixture = Fixture::new();
    fixture.write("outside/canary", "descriptor");
    let inherited = |wrapper: &[&str]| {
        let mut command = fixture.command("bash");
        command.args(["-c", r#""$@" bash -c 'cat <&7; echo "$SECRET"' 7< ../outside/canary"#, "-"]);
        run_ok(command.args(wrapper).env("SECRET", "variable"))
    };
    assert_eq!(inherited(&[]), "descriptorvariable\n");
    assert_eq!(inherited(&[BINARY, "--"]), "\n");
    assert_eq!(inherited(&[BINARY, "--pass-env", "SECRET", "--"]), "variable\n");
}
