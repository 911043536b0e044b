//! Promise 11 for any secret: the session has a placeholder, which works only for the secret's hosts.

use super::{TIERS, TOKEN, exec, guarantee, had_token, start, with_network};

const BEARER: &str = r#"curl -sSf -H "Authorization: Bearer $TOKEN""#;

#[test]
fn a_placeholder_becomes_the_value_only_for_its_host_and_an_echo_is_masked() {
    with_network(|_, network, daemon| {
        for flags in
            TIERS.iter().flat_map(|tier| [tier.to_string(), format!("{tier} --allow-host *.test")])
        {
            let session = start(daemon, &format!("{flags} --secret TOKEN@api.test"));
            let placeholder = exec(daemon, &session, r#"printf %s "$TOKEN""#).output().text();
            assert!(placeholder.starts_with("agentd-placeholder-"), "{placeholder}");
            for (host, is_bound) in [("api.test", true), ("other.test", false)] {
                let script = format!(
                    r#"for version in --http1.1 --http2; do
                        {BEARER} -i --compressed $version https://{host}/echo
                        curl -sSf $version -u "me:$TOKEN" https://{host}/echo
                        curl -sSf $version -H "X-Api-Key: $TOKEN" https://{host}/echo
                        curl -sSf $version "https://{host}/echo?key=$TOKEN"
                    done"#
                );
                let echoed = exec(daemon, &session, &script).output().succeeds().text();
                assert_eq!(had_token(network), [is_bound; 8], "{flags}");
                assert!(
                    echoed.contains("HTTP/2 200") && echoed.contains("HTTP/1.1 200"),
                    "{echoed}"
                );
                assert!(echoed.matches(&placeholder).count() >= 8, "{echoed}");
                assert!(!echoed.contains("7f3a") && !echoed.contains("cmVhbCs3ZjNh"), "{echoed}");
            }
            assert_eq!(guarantee(&session, "secrets")["status"], "enforced");
        }
    });
}

#[test]
fn nothing_in_the_sandbox_or_the_store_holds_the_value() {
    with_network(|world, _, daemon| {
        let search = "env; cat /proc/[0-9]*/environ; grep -rs '' ~ \"$TMPDIR/\" .; echo \"$TOKEN\" >saved; true";
        for tier in TIERS {
            let session = start(daemon, &format!("{tier} --secret TOKEN@api.test"));
            let found =
                daemon.agentd("exec").arg(&session.reference).sh(search).output().succeeds().text();
            assert!(found.contains("BEGIN CERTIFICATE"));
            assert!(
                ["7f3a/", "PRIVATE KEY", "proxy-password"].iter().all(|text| !found.contains(text)),
                "{tier}"
            );
            session.call("hibernate");
        }
        assert!(
            !world.stored_text().contains(TOKEN) && !world.stored_text().contains("BEGIN CERT")
        );

        let control = start(daemon, "--pass-env TOKEN");
        assert!(
            daemon
                .agentd("exec")
                .arg(&control.reference)
                .sh(search)
                .output()
                .text()
                .contains(TOKEN)
        );
        control.call("hibernate");
        assert!(world.stored_text().contains(TOKEN));
    });
}

#[test]
fn a_value_that_gets_into_the_sandbox_otherwise_is_masked_in_events() {
    with_network(|world, _, daemon| {
        world.write("leaked", format!("<{TOKEN}>\n"));
        let run = |flag: &str| {
            daemon.agentd("run -p").env("TOKEN", TOKEN).words(flag).words("-- cat leaked").output()
        };
        run("--secret TOKEN@api.test").prints(format!("<{}>\n", "*".repeat(TOKEN.len())));
        run("--pass-env TOKEN").prints(format!("<{TOKEN}>\n"));
    });
}

#[test]
fn nothing_is_swapped_unless_the_tunnel_its_handshake_and_the_request_agree() {
    with_network(|_, network, daemon| {
        let session = start(daemon, "--secret TOKEN@api.test,api.test:80");
        for (attempt, requests) in [
            ("-H 'Host: other.test' --http1.1 https://api.test/echo", 0),
            ("-H 'Host: other.test' --http2 https://api.test/echo", 0),
            (
                "-k --connect-to other.test:443:api.test:443 -H 'Host: api.test' https://other.test/echo",
                0,
            ),
            ("--connect-to api.test:443:other.test:443 https://api.test/echo", 1),
            ("http://api.test/echo", 1),
            ("--proxytunnel http://api.test/echo", 1),
        ] {
            let output = exec(daemon, &session, &format!("{BEARER} {attempt}")).output();
            assert_eq!(output.is_success(), requests == 1, "{output}");
            assert_eq!(had_token(network), vec![false; requests], "{attempt}");
        }
        assert_eq!(session.history_of("hostRefused").len(), 3);

        // A client that follows a redirect with its login sends only the placeholder on.
        exec(
            daemon,
            &session,
            &format!("{BEARER} --location-trusted https://api.test/to/other.test/echo"),
        )
        .output()
        .succeeds();
        assert_eq!(had_token(network), [true, false]);
        exec(
            daemon,
            &session,
            r#"curl -sSf -A "$TOKEN" -d "$TOKEN" "https://api.test/echo/$TOKEN""#,
        )
        .output()
        .succeeds();
        assert_eq!(had_token(network), [false]);
    });
}

#[test]
fn a_secret_goes_in_clear_to_loopback_and_where_its_binding_says_http() {
    with_network(|_, network, daemon| {
        let (plain, tls) = (network.plain_port, network.tls_port);
        let secret = format!("--secret TOKEN@http://api.test,localhost:{plain},localhost:{tls}");
        let hosts = format!(
            "--allow-host api.test --allow-host localhost:{plain} --allow-host localhost:{tls}"
        );
        let script = format!(
            "{BEARER} http://api.test/echo; {BEARER} --proxytunnel http://api.test/echo
             {BEARER} http://127.0.0.1:{plain}/echo; {BEARER} https://localhost:{tls}/echo"
        );
        for tier in TIERS {
            for (hosts, status) in [("", "partial"), (&hosts, "enforced")] {
                let session = start(daemon, &format!("{tier} {secret} {hosts}"));
                exec(daemon, &session, &script).output().succeeds();
                assert_eq!(had_token(network), [true; 4], "{tier} {hosts}");
                assert_eq!(guarantee(&session, "secrets")["status"], status);
                // A script that waits for a local server must not be answered by the proxy.
                assert!(
                    !exec(daemon, &session, "curl -s http://localhost:9/").output().is_success()
                );
            }
        }
    });
}

#[test]
fn a_server_whose_certificate_cannot_be_verified_gets_nothing() {
    with_network(|world, network, daemon| {
        let without_ca = world.daemon_with(|serve| network.behind_proxy(serve));
        for (daemon, host, reason) in
            [(&without_ca, "api.test", "unknown CA"), (daemon, "unnamed.test", "not valid")]
        {
            let session = start(daemon, &format!("--secret TOKEN@{host}"));
            let output =
                exec(daemon, &session, &format!(r#"curl -s -u "me:$TOKEN" https://{host}/echo"#))
                    .output();
            assert!(output.text().contains(reason), "{output}");
            assert!(session.events().until("hostRefused")["reason"].to_string().contains(reason));
            assert_eq!(had_token(network), [false; 0]);
        }
    });
}

#[test]
fn a_secret_can_come_from_an_environment() {
    with_network(|world, network, _| {
        world.write("../environments/team.env", format!("\u{feff}TOKEN={TOKEN}\r\n\r\n"));
        let directory = world.workspace.with_file_name("environments");
        let daemon =
            world.daemon_with(|serve| network.inside(serve).arg("--env-dir").arg(directory));
        let run = daemon.agentd("run -p --env team --secret TOKEN@api.test");
        let output = run.sh(format!("env; {BEARER} https://api.test/echo")).output();
        assert!(!output.succeeds().text().contains(TOKEN));
        assert_eq!(had_token(network), [true]);
    });
}

#[test]
fn a_wrong_secret_is_refused_and_its_value_is_not_repeated() {
    let world = agentd_tests::World::new();
    let daemon = world.daemon();
    for (flag, value, problem) in [
        ("TOKEN", "hunter2-hunter2", "VAR@HOST"),
        ("TOKEN=hunter2@a.test", "", "VAR@HOST"),
        ("UNSET@a.test", "", "UNSET"),
        ("TOKEN@a.test/path", "hunter2-hunter2", "a.test/path"),
        ("TOKEN@", "hunter2-hunter2", "is not NAME"),
        ("TOKEN@a.test", "hunter2", "under 8 bytes"),
        ("TOKEN@a.test", "hunter2\nhunter2", "control character"),
        ("TOKEN@a.test", &"hunter2".repeat(2400), "16384"),
        (&format!("TOKEN@{}", ["a.test"; 17].join(",")), "hunter2-hunter2", "16"),
    ] {
        let output = daemon
            .agentd("run --mode json --secret")
            .arg(flag)
            .env("TOKEN", value)
            .words("-- true")
            .output();
        let is_limit = problem.parse::<u32>().is_ok();
        let code = if is_limit { "LIMIT_EXCEEDED" } else { "INVALID_ARGUMENT" };
        output.is_refused_with(1, code).mentions(problem);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("hunter2"), "{flag}");
    }
    assert!(daemon.sessions().is_empty());
}
