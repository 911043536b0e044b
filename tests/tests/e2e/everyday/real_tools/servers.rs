//! A database as a service, and a browser.

use agentd_tests::{Daemon, Session, eventually};
use nix::unistd::geteuid;

use super::{Steps, compare, exec, world};

#[test]
fn headless_chromium() {
    let world = world();
    world.write("page.html", "<body><script>document.write(6 * 7)</script>");
    // Chromium's own sandbox needs namespaces, which no session may create.
    let check = "chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' \
                 --user-data-dir=profile --dump-dom page.html | grep -o '>42'";
    compare(&world, Steps { install: check, check, expected: ">42\n" });
}

#[test]
fn postgresql_as_a_service() {
    let world = world();
    world.shell("chmod a+x ..; git config --global safe.directory '*'");
    // PostgreSQL refuses to run as root.
    let user = if geteuid().is_root() { "--run-as nobody" } else { "" };
    let query = |daemon: &Daemon, session: &Session, sql: &str| {
        eventually("the server is ready", || {
            exec(daemon, session, r#"pg_isready -h "$TMPDIR""#).output().is_success()
        });
        let script = format!(r#"psql -h "$TMPDIR" -qAt postgres -c '{sql}'"#);
        exec(daemon, session, &script).output().succeeds().text()
    };
    let daemon = world.daemon();
    for tier in ["--no-sandbox", "--namespaces off", "--namespaces on"] {
        let session = daemon
            .agentd("run --mode rpc --repository")
            .arg(&world.workspace)
            .words(tier)
            .words(user)
            .words("-- cat")
            .detach();
        exec(&daemon, &session, "initdb --no-sync data").output().succeeds();
        let service = daemon.agentd("exec --background").arg(&session.reference);
        service
            .sh(r#"exec postgres -D data -k "$TMPDIR" -c listen_addresses="#)
            .output()
            .succeeds();
        query(&daemon, &session, "create table t as select 42");
        session.call("hibernate");
        daemon
            .agentd("fs cat")
            .arg(&session.reference)
            .arg("data/postmaster.pid")
            .output()
            .exits(1);
        let fork = daemon.session(session.call("fork")["ref"].as_str().unwrap());
        for session in [session, fork] {
            assert_eq!(query(&daemon, &session, "table t"), "42\n", "{tier}");
            session.call("hibernate");
        }
    }
}
