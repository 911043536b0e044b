//! A list of hosts and a secret hold in a default container, also behind a company's proxy.

use agentd_tests::{Engine, PrivateNetwork};

use super::user::User;

on_both_engines!(a_list_of_hosts_and_a_secret_hold_behind_a_companys_proxy);

fn a_list_of_hosts_and_a_secret_hold_behind_a_companys_proxy(engine: Engine) {
    let user = User::new(engine);
    let network = PrivateNetwork::start(&user.world);
    let script = format!(
        r#"for url in https://api.test https://other.test http://127.0.0.1:{}; do
            node -e 'fetch(process.argv[1]).then(() => console.log("reached"), () => console.log("refused"))' "$url/echo?key=$TOKEN"
        done"#,
        network.plain_port
    );
    for (flags, printed, had_token) in [
        ("--allow-host api.test", "reached\nrefused\nrefused\n", &[true][..]),
        ("", "reached\nreached\nreached\n", &[true, false, false]),
    ] {
        let run = user.run("--mode rpc --secret TOKEN@api.test").words(flags).words("-- cat");
        let session = network.inside(run).env("TOKEN", PrivateNetwork::TOKEN).detach();
        assert_eq!(session.call("inspect")["confinement"]["tier"], "base");
        user.session_command("exec", &session, "").sh(&script).output().prints(printed);
        let requests = network.take_requests();
        assert_eq!(
            Vec::from_iter(requests.iter().map(|request| request["hasToken"] == true)),
            had_token
        );
        let described = user.inspect(&session).to_string();
        assert!(
            !described.contains(PrivateNetwork::TOKEN) && !described.contains("proxy-password")
        );
    }
}
