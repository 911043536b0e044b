//! A list of hosts holds in the base tier. Each attempt has a control, in which it works unconfined.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use agentd_tests::{Agent, World, offline};

use super::{TIERS, exec, guarantee, start, with_network};

/// Prints the name of each attempt that gets through to the servers whose ports it is given.
const ATTEMPTS: &str = include_str!("attempts.py");
const OWN_SERVERS: &str = include_str!("own_servers.py");

/// Gives this network namespace addresses that are not on loopback.
fn add_outside_addresses(world: &World) {
    world.shell(
        "PATH=$PATH:/usr/sbin; ip link add near type veth peer far; ip link set near up; ip link set far up
         ip address add 10.9.0.1/24 dev near; ip address add fd09::1/64 dev near nodad",
    );
}

#[test]
fn no_socket_call_gets_past_the_list() {
    offline(Agent::Pi, |world| {
        add_outside_addresses(world);
        let tcp = TcpListener::bind("[::]:4100").unwrap();
        std::thread::spawn(move || tcp.incoming().for_each(drop));
        let _udp = UdpSocket::bind("[::]:4100").unwrap();
        let _unix = UnixListener::bind(world.canary.with_file_name("socket")).unwrap();
        world.write("attempts.py", ATTEMPTS);
        let script = "python3 attempts.py 4100 ../outside/socket 1000";
        let all = "ipv4 ipv6 mapped loopback loopback6 unspecified fast-open sendmsg udp udp6 unix not-dumpable \
                   reconnect swapped-descriptor changed-address other-device\n";
        // A race ends when it is won, so the control can have many more rounds.
        assert_eq!(world.shell(&format!("{script}000")), all);

        let daemon = world.daemon();
        for policy in ["--allow-host a.test", "--network off"] {
            let session = start(&daemon, &format!("--namespaces off {policy}"));
            assert_eq!(guarantee(&session, "network")["status"], "enforced");
            // Only Landlock ABI 9 keeps a socket file closed, and the report says so.
            let expected = if guarantee(&session, "unix-sockets")["status"] == "enforced" {
                "\n"
            } else {
                "unix\n"
            };
            exec(&daemon, &session, script).output().succeeds().has_stdout(expected);
            world
                .sandbox_exec("--namespaces off")
                .words(policy)
                .sh(script)
                .output()
                .succeeds()
                .has_stdout(expected);
            let refused = session.call("inspect")["refusedHosts"].to_string();
            assert!(
                refused.contains("10.9.0.1:4100") && refused.contains("127.0.0.1:4100"),
                "{refused}"
            );
        }
    });
}

#[test]
fn the_proxys_port_leads_only_to_the_proxy() {
    offline(Agent::Pi, |world| {
        add_outside_addresses(world);
        let daemon = world.daemon();
        let session = start(&daemon, "--namespaces off --allow-host a.test");
        let port = exec(&daemon, &session, r#"printf %s "${HTTPS_PROXY##*:}""#).output().text();
        for address in ["127.0.0.2", "[::1]", "10.9.0.1"] {
            assert!(TcpListener::bind(format!("{address}:{port}")).is_err(), "{address}");
            TcpListener::bind(format!("{address}:0")).unwrap();
        }
    });
}

#[test]
fn a_session_reaches_its_own_listeners_and_no_other_sessions() {
    offline(Agent::Pi, |world| {
        world.write("own_servers.py", OWN_SERVERS);
        let expected = world.shell("python3 own_servers.py");
        let daemon = world.daemon();
        for policy in ["--allow-host a.test", "--network off"] {
            let [first, second] =
                [(); 2].map(|()| start(&daemon, &format!("--namespaces off {policy}")));
            exec(&daemon, &first, "python3 own_servers.py").output().prints(&expected);

            let server = r#"node -e 'require("http").createServer((_, r) => r.end("own")).listen(4200, () => console.log("up"))'"#;
            let server = exec(&daemon, &first, server).spawn();
            server.until_stdout("up");
            exec(&daemon, &first, "curl -sS http://0.0.0.0:4200/").output().prints("own");
            let fetch = "curl -sS http://localhost:4200/";
            exec(&daemon, &first, fetch).output().prints("own");
            exec(&daemon, &second, fetch).output().exits(7);
            assert_eq!(first.call("ports")[0]["port"], 4200);
            first.call("stop");
        }
    });
}

#[test]
fn nothing_listens_beyond_loopback() {
    offline(Agent::Pi, |world| {
        add_outside_addresses(world);
        let outside =
            world.program("unshare").words("--net sh -c").arg("echo ready; exec cat").spawn();
        outside.until_stdout("ready");
        let enter = format!("PATH=$PATH:/usr/sbin; nsenter --net -t {}", outside.pid());
        world.shell(&format!(
            "PATH=$PATH:/usr/sbin; ip link set far netns {}; {enter} ip link set far up; {enter} ip address add 10.9.0.2/24 dev far",
            outside.pid()
        ));
        let listen = "import socket, sys
bound, unbound = socket.socket(), socket.socket()
bound.bind(('0.0.0.0', 0))
for server in [bound, unbound]: server.listen()
print(bound.getsockname()[1], unbound.getsockname()[1], flush=True)
sys.stdin.read()";
        for (policy, is_reachable) in
            [("--network on", true), ("--network off", false), ("--allow-host a.test", false)]
        {
            let server = world
                .sandbox_exec("--namespaces off")
                .words(policy)
                .words("-- python3 -c")
                .arg(listen)
                .spawn();
            for port in server.until_stdout("\n").split_whitespace() {
                let connect = world
                    .program("sh")
                    .arg("-c")
                    .arg(format!("{enter} bash -c ': >/dev/tcp/10.9.0.1/{port}'"));
                assert_eq!(connect.output().is_success(), is_reachable, "{policy}");
            }
        }
    });
}

#[test]
fn a_listed_port_of_localhost_is_reached_by_any_of_its_names_with_no_proxy_variable() {
    with_network(|world, network, daemon| {
        let port = network.plain_port;
        let script = format!(
            "for host in localhost 127.0.0.1; do curl -sSf --noproxy '*' -d a http://$host:{port}/count; done"
        );
        for tier in TIERS {
            let policy = format!("{tier} --allow-host localhost:{port}");
            daemon.agentd("run -p").words(&policy).sh(&script).output().prints("1\n1\n");
            world.sandbox_exec(&policy).sh(&script).output().prints("1\n1\n");
            world
                .sandbox_exec(tier)
                .words("--allow-host localhost:9")
                .sh(&script)
                .output()
                .exits(7);
        }
    });
}

#[test]
fn a_session_cannot_listen_in_place_of_the_server_that_gets_its_secret() {
    with_network(|_, _, daemon| {
        let listen = r#"python3 -c 'import socket; socket.create_server(("127.0.0.1", 4300))'"#;
        for tier in TIERS {
            let session = start(
                daemon,
                &format!("{tier} --allow-host localhost:4300 --secret TOKEN@localhost:4300"),
            );
            exec(daemon, &session, listen).output().exits(1).mentions("already in use");
            exec(daemon, &start(daemon, &format!("{tier} --network off")), listen)
                .output()
                .succeeds();
        }
    });
}

#[test]
fn a_kernel_that_cannot_do_this_refuses_the_list() {
    let world = World::new();
    let policy = "--namespaces off --allow-host a.test";
    let old_kernel = world.sandbox_exec(policy).env("AGENTD_LANDLOCK_ABI", "3");
    old_kernel
        .words("-- true")
        .output()
        .exits(1)
        .mentions("Landlock ABI 3")
        .mentions("--best-effort");

    // A sandbox inside another cannot confine its sockets further.
    let binary = agentd_tests::binaries().join("sandbox-exec");
    let nested =
        || world.sandbox_exec("--namespaces off --network off --").arg(&binary).words(policy);
    nested().words("-- true").output().exits(1).mentions("cannot be bound to loopback");
    let report = nested().words("--best-effort --report").output().succeeds().text();
    assert!(
        report.lines().any(|line| line.starts_with("network") && line.contains("partial")),
        "{report}"
    );
}

#[test]
fn with_an_old_landlock_the_sockets_under_run_are_hidden_or_reported() {
    let world = World::new();
    // This `/run` exists only in the test's mount namespace.
    let script = r#"mount -t tmpfs none /run; mkfifo ready
        python3 -c 'import socket, sys; s = socket.create_server("/run/bus", family=socket.AF_UNIX); open("ready", "w").close(); open("ready").read()' &
        cat ready; "$@"; : >ready; rm ready"#;
    let host = world
        .program("unshare")
        .words("--user --map-root-user --mount sh -c")
        .arg(script)
        .arg("sh");
    let connect = r#"python3 -c 'import socket; print(socket.socket(socket.AF_UNIX).connect_ex("/run/bus") == 0)'"#;
    for (tier, expected, said) in
        [("on", "False\n", "outside /run"), ("off", "True\n", "such as a bus's or Docker's")]
    {
        let run = world
            .sandbox_exec("--network off --report --namespaces")
            .arg(tier)
            .env("AGENTD_LANDLOCK_ABI", "8");
        run.sh(connect).under(&host).output().has_stdout(expected).mentions(said);
    }
}
