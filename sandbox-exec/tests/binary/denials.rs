//! What a confined command cannot do, each with a control that does it unconfined.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use crate::site::{BINARY, Site, status, succeeds, system_call};

#[test]
fn files_outside_the_workspace_cannot_be_changed() {
    let site = Site::new();
    for script in [
        "echo x > ../outside/new",
        "echo x >> ../outside/canary",
        "rm -r ../outside/canary",
        "mv ../outside/canary moved",
        "ln ../outside/canary linked",
        "ln -sf ../outside/canary link && echo x > link",
    ] {
        site.write("outside/canary", "alive");
        site.denies(&["--read", "../outside"], script);
    }
    succeeds(&mut site.shell(&["--write", "../outside"], "echo x > ../outside/allowed"));
}

#[test]
fn the_home_and_the_state_directory_cannot_be_read() {
    let site = Site::new();
    site.write("home/.ssh/key", "secret");
    site.write("state/token", "secret");
    for script in ["cat ../home/.ssh/key", "ls ../home", "cat ../state/token"] {
        site.denies(&[], script);
    }
}

#[test]
fn hidden_paths_stay_hidden_below_a_readable_directory() {
    let site = Site::new();
    site.write("outside/tool", "tool\n");
    site.write("outside/deep/state/token", "token\n");
    site.write("outside/deep/home/key", "key\n");
    std::os::unix::fs::symlink("deep/state", site.path("outside/link")).unwrap();
    let readable = |flags| {
        let script = "cd ../outside; cat tool deep/state/token link/token deep/home/key; true";
        let mut command = site.shell(flags, script);
        command.env("JAVA_HOME", site.path("outside")).env("HOME", site.path("outside/deep/home"));
        succeeds(command.env("AGENTD_STATE_DIR", site.path("outside/deep/state")))
    };
    assert_eq!(readable(&[]), "tool\n");
    assert_eq!(readable(&["--no-sandbox"]), "tool\ntoken\ntoken\nkey\n");
}

#[test]
fn a_secret_that_a_variable_of_the_daemon_names_stays_hidden() {
    let site = Site::new();
    site.write("outside/tool", "tool\n");
    site.write("outside/secret", "secret\n");
    for name in ["AGENTD_TOKEN_FILE", "AGENTD_READ_TOKEN_FILE", "AGENTD_KEY_FILE"] {
        let readable = |flags| {
            let mut command = site.shell(flags, "cd ../outside; cat tool secret; true");
            command.env("JAVA_HOME", site.path("outside"));
            succeeds(command.env(name, site.path("outside/secret")))
        };
        assert_eq!(readable(&[]), "tool\n", "{name}");
        assert_eq!(readable(&["--no-sandbox"]), "tool\nsecret\n", "{name}");
    }
}

#[test]
fn a_link_in_the_workspace_does_not_widen_the_policy() {
    let site = Site::new();
    site.write("home/key", "secret");
    std::os::unix::fs::symlink("../home/key", site.path("workspace/docs")).unwrap();
    site.denies(&["--read", "docs"], "cat docs");
}

#[test]
fn no_file_outside_can_be_truncated_at_any_abi() {
    let site = Site::new();
    let flags = libc::O_RDONLY | libc::O_TRUNC;
    let path = r#"my $path = "../outside/canary""#;
    let by_open = system_call(libc::SYS_openat, &format!("{}, {path}, {flags}", libc::AT_FDCWD));
    for script in [system_call(libc::SYS_truncate, &format!("{path}, 0")), by_open] {
        site.write("outside/canary", "alive");
        for abi in ["1", "2", "3"] {
            let mut command = site.shell(&["--read", "../outside"], &format!("! {script}"));
            succeeds(command.env("AGENTD_LANDLOCK_ABI", abi));
            assert_eq!(fs::read(site.path("outside/canary")).unwrap(), b"alive");
        }
        succeeds(&mut site.shell(&["--no-sandbox"], &script));
        assert_eq!(fs::read(site.path("outside/canary")).unwrap(), b"");
    }
}

#[test]
fn no_file_outside_can_be_opened_for_ioctl_where_landlock_does_not_judge_ioctl() {
    let site = Site::new();
    site.write("outside/canary", "alive");
    let (path, neither) = (r#"my $path = "../outside/canary""#, libc::O_WRONLY | libc::O_RDWR);
    let script = system_call(libc::SYS_openat, &format!("{}, {path}, {neither}", libc::AT_FDCWD));
    for abi in ["1", "2", "3", "4"] {
        let mut command = site.shell(&["--namespaces", "off"], &format!("! {script}"));
        succeeds(command.env("AGENTD_LANDLOCK_ABI", abi));
    }
    succeeds(&mut site.shell(&["--no-sandbox"], &script));
}

#[test]
fn a_new_terminal_can_be_resized_but_keeps_its_line_discipline() {
    let site = Site::new();
    let ioctl =
        |request| system_call(libc::SYS_ioctl, &format!("0, {request}, $zeros")) + " <> /dev/ptmx";
    site.denies(&[], &ioctl(libc::TIOCSETD));
    succeeds(&mut site.shell(&[], &ioctl(libc::TIOCSWINSZ)));
}

#[test]
fn another_process_cannot_be_read_traced_or_limited() {
    let site = Site::new();
    let mut canary = site.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = canary.id();
    site.denies(&[], &format!("cat /proc/{pid}/environ"));
    site.denies(&[], &system_call(libc::SYS_ptrace, "0, 0, 0, 0"));
    let no_core_dumps = format!("{pid}, {}, $zeros, 0", libc::RLIMIT_CORE);
    site.denies(&[], &system_call(libc::SYS_prlimit64, &no_core_dumps));
    canary.wait().unwrap();
}

#[test]
fn signals_and_unix_sockets_are_denied_exactly_where_the_report_says() {
    let site = Site::new();
    let mut canary = site.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let _listener = UnixListener::bind(site.path("outside/socket")).unwrap();
    let signal = format!("kill -CONT {}", canary.id());
    let connect =
        r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("../outside/socket") or die'"#;
    let base = ["--namespaces", "off"];
    for abi in (1..=site.kernel_abi()).map(|abi| abi.to_string()) {
        let report = site.report(&abi, &base);
        assert_eq!(report["landlockAbi"].to_string(), abi);
        assert_eq!(status(&report, "landlock-abi"), "partial");
        for (name, script) in [("signals", signal.as_str()), ("unix-sockets", connect)] {
            let output =
                site.shell(&base, script).env("AGENTD_LANDLOCK_ABI", &abi).output().unwrap();
            let is_enforced = status(&report, name) == "enforced";
            assert_eq!(output.status.success(), !is_enforced, "{name} at ABI {abi}");
        }
    }
    canary.wait().unwrap();
}

#[test]
fn the_network_can_be_turned_off() {
    let site = Site::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for protocol in ["tcp", "udp"] {
        let script = format!("echo > /dev/{protocol}/127.0.0.1/{port}");
        site.denies(&["--network", "off", "--namespaces", "off"], &script);
        succeeds(&mut site.shell(&[], &script));
    }
    let pair = system_call(libc::SYS_socketpair, "1, 1, 0, $zeros");
    succeeds(&mut site.shell(&["--network", "off"], &pair));
}

#[test]
fn no_privilege_is_left() {
    let script =
        "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2";
    let none = "0000000000000000\n".repeat(4);
    assert_eq!(succeeds(&mut Site::new().shell(&[], script)), format!("{none}1\n2\n"));
}

#[test]
fn descriptors_and_variables_are_not_inherited() {
    let site = Site::new();
    site.write("outside/canary", "descriptor");
    let inherited = |wrapper: &[&str]| {
        let mut command = site.command("bash");
        command.args(["-c", r#""$@" bash -c 'cat <&7; echo "$SECRET"' 7< ../outside/canary"#, "-"]);
        succeeds(command.args(wrapper).env("SECRET", "variable"))
    };
    assert_eq!(inherited(&[]), "descriptorvariable\n");
    assert_eq!(inherited(&[BINARY, "--"]), "\n");
    assert_eq!(inherited(&[BINARY, "--pass-env", "SECRET", "--"]), "variable\n");
}
