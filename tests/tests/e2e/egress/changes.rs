//! A session's hosts and secrets can change while it runs, and `inspect` shows where it has been.

use agentd_tests::{Daemon, Session};
use serde_json::json;

use super::{TIERS, TOKEN, exec, had_token, notices, start, with_network};

fn reaches(daemon: &Daemon, session: &Session, host: &str) -> bool {
    exec(daemon, session, &format!("curl -sSf https://{host}/echo")).output().is_success()
}

#[test]
fn a_host_can_be_added_and_removed_and_that_outlasts_a_wake() {
    with_network(|world, network, daemon| {
        for tier in TIERS {
            let session = start(daemon, &format!("{tier} --allow-host api.test --allow-host @npm"));
            assert!(!reaches(daemon, &session, "other.test"));
            let stream = exec(daemon, &session, "curl -sSN https://api.test/events").spawn();
            stream.until_stdout("first");
            session.call("update --allow-host other.test --remove-host API.test --remove-host registry.npmjs.org");
            assert!(!stream.finish().is_success());
            assert!(
                reaches(daemon, &session, "other.test") && !reaches(daemon, &session, "api.test")
            );

            session.call("hibernate");
            let inspected = session.call("inspect");
            assert_eq!(inspected["reachedHosts"], json!(["api.test:443", "other.test:443"]));
            assert_eq!(inspected["refusedHosts"], json!(["other.test:443", "api.test:443"]));
            let second = network.daemon(world);
            assert!(
                reaches(&second, &session, "other.test") && !reaches(&second, &session, "api.test")
            );

            // A list that has lost its last host allows none.
            let session = session.on(&second);
            session.call("update --remove-host other.test --remove-host registry.yarnpkg.com");
            session.call("hibernate");
            assert!(!reaches(&second, &session, "other.test"));
        }
    });
}

#[test]
fn a_change_that_cannot_be_made_says_why() {
    with_network(|_, _, daemon| {
        let listed = start(daemon, "--allow-host *.test");
        let open = start(daemon, "");
        for (session, flags, problem) in [
            (&open, "--allow-host a.test", "no list of hosts"),
            (&listed, "--remove-host api.test", "no entry api.test"),
            (&listed, "--allow-host a.test --remove-host a.test", "both added and removed"),
            (&listed, "--allow-host @nmp", "@npm"),
            (&listed, "--secret UNSET@a.test", "UNSET"),
        ] {
            session
                .command("update --json")
                .words(flags)
                .output()
                .is_refused_with(1, "INVALID_ARGUMENT")
                .mentions(problem);
        }
    });
}

#[test]
fn a_secret_is_renewed_at_once_and_anything_else_says_that_it_waits() {
    with_network(|_, network, daemon| {
        let run = daemon.agentd("run --mode rpc --secret TOKEN@api.test --pass-env OTHER");
        let session = run.env("TOKEN", "expired-value").env("OTHER", "old").detach();
        let use_saved = |host: &str| {
            exec(
                daemon,
                &session,
                &format!(r#"curl -sSf -u "me:$(cat saved)" https://{host}/echo"#),
            )
            .output()
            .succeeds();
            had_token(network) == [true]
        };
        exec(daemon, &session, r#"echo "$TOKEN" >saved"#).output().succeeds();
        assert!(!use_saved("api.test"));

        let send = session.command("send --wait hello --pass-env TOKEN --pass-env OTHER");
        send.env("TOKEN", TOKEN).env("OTHER", "new").output().succeeds();
        assert!(use_saved("api.test"));
        assert_eq!(
            notices(&session),
            r#""the new value of OTHER waits for the session's next wake""#
        );

        let update = session.command("update --secret TOKEN@other.test --secret ADDED@api.test");
        update.env("TOKEN", TOKEN).env("ADDED", TOKEN).output().succeeds();
        assert!(notices(&session).contains("ADDED waits"));
        for _ in 0..2 {
            assert!(use_saved("other.test") && !use_saved("api.test"));
            session.call("hibernate");
        }
        exec(daemon, &session, r#"curl -sSf -u "me:$ADDED" https://api.test/echo"#)
            .output()
            .succeeds();
        assert_eq!(had_token(network), [true]);
    });
}

#[test]
fn a_wake_elsewhere_needs_the_secret_again() {
    with_network(|world, network, daemon| {
        let session = start(daemon, "--secret TOKEN@api.test");
        session.call("hibernate");
        let second = network.daemon(world);
        let request = exec(&second, &session, r#"curl -sSf -u "me:$TOKEN" https://api.test/echo"#);
        assert!(!request.clone().output().mentions("TOKEN").is_success());
        assert!(!request.env("TOKEN", TOKEN).output().succeeds().text().contains(TOKEN));
        assert_eq!(had_token(network), [true]);
    });
}

#[test]
fn a_task_that_meets_a_refused_host_names_it_with_the_flag() {
    with_network(|_, _, daemon| {
        let fetch = "curl -s https://other.test/echo; curl -s https://other.test/echo";
        let with_agent = daemon.agentd("run -p --network off").arg(format!("run: {fetch}"));
        for run in [with_agent, daemon.agentd("run -p --allow-host api.test").sh(fetch)] {
            let stderr = String::from_utf8(run.output().stderr).unwrap();
            let line = "other.test port 443: it is not an allowed host; --allow-host other.test:443 allows it";
            assert_eq!(stderr.matches(line).count(), 1, "{stderr}");
        }
    });
}

#[test]
fn neither_an_outdated_value_nor_a_wrong_one_undoes_a_renewal() {
    with_network(|world, network, daemon| {
        let run = daemon.agentd("run --mode rpc --secret TOKEN@api.test -- cat");
        let session = run.env("TOKEN", "expired-value").detach();
        let update =
            session.command("update --secret TOKEN@api.test,localhost:9").env("TOKEN", TOKEN);
        update.output().succeeds().mentions("the port 9 of localhost waits");
        let request = exec(daemon, &session, r#"curl -sSf -u "me:$TOKEN" https://api.test/echo"#);
        for value in ["expired-value", "short"] {
            request.clone().env("TOKEN", value).output().succeeds();
        }
        session.call("hibernate");
        request.output().succeeds();
        assert_eq!(had_token(network), [true; 3]);
        assert!(!world.stored_text().contains(TOKEN));
    });
}
