//! What the namespace tier adds, and the fallback to the base tier. The controls run in the base tier.
//! These tests need a host that allows user namespaces.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{BINARY, Fixture, guarantee_status, run_ok};

const ON: &[&str] = &["--namespaces", "on"];
const OFF: &[&str] = &["--namespaces", "off"];
const STEPS: [&str; 5] = ["create", "map-ids", "mount", "proc", "loopback"];
const NOBODY: u32 = 65534;

/// Checks that `script` fails with namespaces, and that it works without.
#[track_caller]
fn assert_only_namespaces_deny(fixture: &Fixture, flags: &[&str], script: &str) {
    let attempt = format!("({script}) > /dev/null && echo allowed || echo denied");
    for (tier, expected) in [(ON, "denied\n"), (OFF, "allowed\n")] {
        let output = run_ok(&mut fixture.shell(&[tier, flags].concat(), &attempt));
        assert_eq!(output, expected, "{script}");
    }
}

/// Asserts that the command exits with 1 and prints nothing to stdout. Returns its stderr.
#[track_caller]
fn run_refused(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// `sandbox-exec`, run by a user who is not root and who owns the fixture.
fn unprivileged(fixture: &Fixture) -> Command {
    if !is_root() {
        return fixture.command(BINARY);
    }
    let copy = fixture.path("outside/sandbox-exec");
    run_ok(Command::new("install").arg(BINARY).arg(&copy));
    run_ok(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(fixture.path("")));
    let mut command = fixture.command(copy.to_str().unwrap());
    command.uid(NOBODY).gid(NOBODY);
    command
}

fn create_repository(fixture: &Fixture) {
    let script = "git init -q; mkdir -p .git/hooks; git config user.name A
        git config user.email a@example.com; git commit -qm First --allow-empty";
    run_ok(fixture.command("sh").args(["-ec", script]));
}

#[test]
fn a_failure_at_any_step_falls_back_or_is_refused() {
    let fixture = Fixture::new();
    fixture.write("outside/canary", "");
    assert_eq!(fixture.report("", &[])["tier"], "namespace");
    for step in STEPS {
        let failing = |flags: &[&str]| {
            let mut command = fixture.shell(flags, "! cat ../outside/canary 2>&- && echo once");
            command.env("AGENTD_NAMESPACES", format!("fail:{step}"));
            command
        };
        let output = failing(&["--report", "--json", "--network", "off"]).output().unwrap();
        assert_eq!(output.stdout, b"once\n", "{output:?}");
        let report: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert_eq!(report["tier"], "base");
        assert_eq!(guarantee_status(&report, "namespaces"), "unavailable");
        assert_eq!(guarantee_status(&report, "network"), "enforced");
        assert!(report.to_string().contains(&format!("AGENTD_NAMESPACES=fail:{step}")));
        assert!(run_refused(&mut failing(ON)).contains(&format!("the step {step} failed")));
        run_ok(&mut failing(&["--allow-host", "localhost"]));
    }
    assert!(
        run_refused(fixture.shell(&[], "true").env("AGENTD_NAMESPACES", "no"))
            .contains("fail:STEP")
    );
    assert_eq!(fixture.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn every_tier_lists_the_same_guarantees() {
    let fixture = Fixture::new();
    let names = |flags: &[&str]| -> Vec<Value> {
        let report = fixture.report("", &[flags, &["--network", "off"]].concat());
        report["guarantees"]
            .as_array()
            .unwrap()
            .iter()
            .map(|guarantee| guarantee["name"].clone())
            .collect()
    };
    assert_eq!(names(ON), names(OFF));
    assert_eq!(names(ON), names(&["--no-sandbox"]));
}

#[test]
fn the_command_is_not_the_first_process_and_its_orphans_are_reaped() {
    let fixture = Fixture::new();
    let script = "orphan=$(sh -c 'true & echo $!')
        while [ -e /proc/$orphan ]; do :; done; echo $$ /proc/[0-9]*";
    assert_eq!(run_ok(&mut fixture.shell(ON, script)), "2 /proc/1 /proc/2\n");
    let script = "! grep -q variable /proc/1/environ";
    run_ok(fixture.shell(ON, script).env("SECRET", "variable"));
    assert_only_namespaces_deny(
        &fixture,
        &[],
        &format!("cat /proc/{}/cmdline", std::process::id()),
    );
}

/// A new user namespace starts with every capability that the kernel has, so this fails if the kernel
/// has one that the `caps` crate does not know.
#[test]
fn the_capability_bounding_set_is_empty() {
    let output = run_ok(&mut Fixture::new().shell(ON, "grep CapBnd /proc/self/status"));
    assert_eq!(output, "CapBnd:\t0000000000000000\n");
}

#[test]
fn tmp_and_shared_memory_are_private() {
    let fixture = Fixture::new();
    for directory in ["/tmp", "/dev/shm"] {
        let canary = tempfile::NamedTempFile::new_in(directory).unwrap();
        let path = canary.path().display();
        assert_only_namespaces_deny(&fixture, &[], &format!("test -e {path}"));
        assert_eq!(run_ok(&mut fixture.shell(ON, &format!("echo x > {path}; cat {path}"))), "x\n");
        assert_eq!(fs::read(canary.path()).unwrap(), b"");
    }
    let script = "echo $TMPDIR; exec 3<> /dev/ptmx; echo /dev/pts/*";
    assert_eq!(run_ok(&mut fixture.shell(ON, script)), "/tmp\n/dev/pts/0 /dev/pts/ptmx\n");
}

#[test]
fn allowed_paths_and_the_links_to_them_stay_where_they_are() {
    let fixture = Fixture::new();
    fixture.write("outside/docs/page", "page\n");
    symlink("docs", fixture.path("outside/latest")).unwrap();
    fs::create_dir(fixture.path("commands")).unwrap();
    symlink("/bin/cat", fixture.path("commands/show")).unwrap();
    let latest = fixture.path("outside/latest").display().to_string();
    let script = format!("show {latest}/page; ! touch ../beside && ! touch {latest}/new");
    let mut command = fixture.shell(&[ON, &["--read", &latest]].concat(), &script);
    command.env("PATH", format!("{}:/usr/bin:/bin", fixture.path("commands").display()));
    assert_eq!(run_ok(&mut command), "page\n");
}

#[test]
fn modes_and_times_outside_the_writable_paths_cannot_be_changed() {
    let fixture = Fixture::new();
    fixture.write("outside/canary", "");
    for script in ["chmod 600 ../outside/canary", "touch -c -d 2001-01-01 ../outside/canary"] {
        assert_only_namespaces_deny(&fixture, &["--read", "../outside"], script);
    }
}

#[test]
fn a_socket_in_a_hidden_directory_is_unreachable_on_an_old_kernel() {
    let fixture = Fixture::new();
    // The directory is not in /tmp, because the private /tmp would hide it anyway.
    let state = tempfile::tempdir_in("/var/tmp").unwrap();
    let socket = state.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let script = format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new({socket:?}) or die'");
    for (tier, connects) in [(ON, false), (OFF, true)] {
        let mut command = fixture.shell(tier, &script);
        command.env("AGENTD_STATE_DIR", state.path()).env("AGENTD_LANDLOCK_ABI", "3");
        assert_eq!(command.output().unwrap().status.success(), connects);
    }
}

/// With `--best-effort`, the base tier serves as the control.
const PROTECT_GIT: &[&str] = &["--protect-git", "--best-effort"];

#[test]
fn with_protect_git_its_hooks_and_config_are_read_only_and_the_rest_works() {
    for script in [
        "echo x > .git/hooks/pre-commit",
        "echo >> .git/config",
        "git config core.pager x",
        "mv .git/hooks hooks",
        "rm .git/config",
        "mv .git moved",
        "echo >> .git/modules/part/config",
    ] {
        let fixture = Fixture::new();
        create_repository(&fixture);
        run_ok(fixture.command("git").args(["init", "-q", "--bare", ".git/modules/part"]));
        assert_only_namespaces_deny(&fixture, PROTECT_GIT, script);
    }
    let fixture = Fixture::new();
    create_repository(&fixture);
    let script = "set -e; echo x > file; git add file; git commit -qm Second
        ln file .git/linked; rm .git/linked; git status --porcelain --ignored";
    assert_eq!(run_ok(&mut fixture.shell(&[ON, PROTECT_GIT].concat(), script)), "");
    let flags = [ON, PROTECT_GIT, &["--write", ".git/config"]].concat();
    run_ok(&mut fixture.shell(&flags, "git config user.email a@b"));
    let base_tier =
        fixture.shell(&["--protect-git", "--namespaces", "off"], "true").output().unwrap();
    assert!(String::from_utf8_lossy(&base_tier.stderr).contains("it needs namespaces"));
}

#[test]
fn a_linked_worktree_has_its_common_directory_protected() {
    let fixture = Fixture::new();
    create_repository(&fixture);
    run_ok(fixture.command("git").args(["worktree", "add", "-q", "../linked"]));
    let flags = [PROTECT_GIT, &["-C", "../linked", "--write", "../workspace/.git"]].concat();
    run_ok(&mut fixture.shell(&[ON, &flags].concat(), "git commit -qm Second --allow-empty"));
    let common = fixture.path("workspace/.git");
    for file in [common.join("config"), common.join("hooks/new"), ".git".into()] {
        assert_only_namespaces_deny(&fixture, &flags, &format!("echo >> {file:?}"));
    }
}

#[test]
fn with_the_network_off_the_sandbox_has_a_loopback_of_its_own() {
    let fixture = Fixture::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let outer = format!("echo > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let own = r#"perl -MIO::Socket::INET -e '
        $server = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1") or die;
        IO::Socket::INET->new("127.0.0.1:" . $server->sockport) or die'"#;
    let flags = [ON, &["--network", "off"]].concat();
    fixture.assert_denied(&flags, &outer);
    run_ok(&mut fixture.shell(&flags, own));
}

#[test]
fn the_proxy_is_the_only_way_out() {
    let fixture = Fixture::new();
    let [allowed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] = [&allowed, &other].map(|server| server.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut client in allowed.incoming().flatten() {
            BufReader::new(&client).read_line(&mut String::new()).unwrap();
            writeln!(client, "served").unwrap();
        }
    });
    // A refusal may reset the connection, because the proxy has not read the last line.
    let tunnel = |port| {
        format!(
            r#"trap '' PIPE; exec 3<> /dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}
            printf 'CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\nhello\n' >&3; grep -m1 served <&3 || exit 1"#
        )
    };
    let host = format!("127.0.0.1:{port}");
    for tier in [ON, OFF] {
        let flags = [tier, &["--allow-host", &host]].concat();
        assert_eq!(guarantee_status(&fixture.report("", &flags), "network"), "enforced");
        assert_eq!(run_ok(&mut fixture.shell(&flags, &tunnel(port))), "served\n");
        let stderr = run_refused(&mut fixture.shell(&flags, &tunnel(other_port)));
        assert!(stderr.contains(&format!("127.0.0.1 port {other_port}")), "{stderr}");
        fixture.assert_denied(&flags, &format!("echo > /dev/tcp/127.0.0.1/{other_port}"));
    }

    let flags = [OFF, &["--best-effort", "--allow-host", &host]].concat();
    let fast_open =
        format!("send(S, 1, {}, sockaddr_in({other_port}, INADDR_LOOPBACK))", libc::MSG_FASTOPEN);
    for (kind, then) in [("DGRAM", "1"), ("STREAM", &fast_open)] {
        let perl = format!("socket(S, AF_INET, SOCK_{kind}, 0) and {then} or die");
        fixture.assert_denied(&flags, &format!("perl -MSocket -e '{perl}'"));
    }
    assert_eq!(guarantee_status(&fixture.report("3", &flags), "network"), "unavailable");
    let contradiction = ["--network", "on", "--allow-host", &host];
    assert!(run_refused(&mut fixture.shell(&contradiction, "true")).contains("contradicts"));
}

#[test]
fn an_unprivileged_user_gets_the_tier_and_an_exact_process_limit() {
    let fixture = Fixture::new();
    let burst = "for (1..20) { $pid = fork // last; $pid or sleep, exit; $count++ } print $count";
    for (limit, forks) in [("8", "6"), ("100", "20")] {
        let mut command = unprivileged(&fixture);
        command.args(ON).args(["--network", "off", "--max-processes", limit]);
        assert_eq!(run_ok(command.args(["--", "perl", "-e", burst])), forks);
    }
    let stderr = run_refused(unprivileged(&fixture).args(["--run-as", "0", "--", "true"]));
    assert!(stderr.contains("needs root"), "{stderr}");
}

#[test]
fn the_tier_works_with_any_access_time_option_on_the_hosts_proc() {
    let fixture = Fixture::new();
    for flag in ["noatime", "strictatime", "nodiratime"] {
        let script = format!(r#"mount -o remount,bind,{flag} /proc && exec "$@""#);
        let mut command = fixture.command("unshare");
        command
            .arg(if is_root() { "-m" } else { "-Urm" })
            .args(["sh", "-c", &script, "sh", BINARY]);
        command.args(ON).args(["--", "echo", "confined"]);
        if is_root() {
            assert_eq!(run_ok(&mut command), "confined\n");
        } else {
            // Only root can imitate such a host, because a user namespace locks these flags.
            assert!(!command.output().unwrap().status.success());
        }
    }
}

#[test]
fn run_as_drops_root_in_every_tier() {
    let fixture = Fixture::new();
    assert!(
        run_refused(&mut fixture.shell(&["--run-as", "no-such-user"], "true")).contains("unknown")
    );
    let run =
        |tier: &[&str], script| fixture.shell(&[tier, &["--run-as", "4321:8765"]].concat(), script);
    if !is_root() {
        return assert!(run_refused(&mut run(ON, "true")).contains("needs root"));
    }
    let set_mode = |mode| fs::set_permissions(fixture.path(""), PermissionsExt::from_mode(mode));
    set_mode(0o700).unwrap();
    assert!(run_refused(&mut run(OFF, "true")).contains("chmod o+x"));
    assert!(run_refused(&mut run(ON, "true")).contains("chown -R 4321"));
    chown(fixture.path("workspace"), Some(4321), None).unwrap();
    run_ok(&mut run(ON, "true"));
    set_mode(0o711).unwrap();

    let script =
        "set -e; touch file ~/file $TMPDIR/file; echo $USER $(id -u) $(id -G) > /dev/stdout";
    for tier in [ON, OFF, &["--no-sandbox"]] {
        assert_eq!(run_ok(&mut run(tier, script)), "4321 4321 8765\n");
        assert_eq!(fixture.path("workspace/file").metadata().unwrap().uid(), 4321);
    }
    let stderr = run_refused(&mut fixture.shell(&["--max-processes", "100"], "true"));
    assert!(stderr.contains("--run-as"), "{stderr}");
}
