//! Promise 11: the agent holds no key.

use agentd_tests::{Agent, PrivateNetwork, World};

use crate::fixture::{run, start};

for_each_agent!(the_agent_holds_no_key, a_key_is_swapped_over_tls_with_the_network_off);

/// Prints every place where a session could have the key.
const SEARCH: &str = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rsah -e made-up ~ \"$TMPDIR/\" .; true";

fn assert_model_has_key(world: &World) {
    let requests = world.model.requests();
    assert!(!requests.is_empty() && requests.iter().all(|request| request.key == Agent::KEY));
}

fn the_agent_holds_no_key(world: &World) {
    let daemon = world.daemon();
    let has_key = |flags: &str| {
        let session = start(world, &daemon, flags);
        session.ask("run: env >seen; cat ~/.pi/agent/models.json >>seen; true");
        assert_model_has_key(world);
        let found =
            daemon.agentd("exec").arg(&session.reference).sh(SEARCH).output().succeeds().text();
        session.call("hibernate");
        [found, world.stored_text()].map(|text| text.contains(Agent::KEY))
    };
    assert_eq!(has_key(""), [false, false]);
    assert!(has_key("--real-keys")[0]);
}

fn a_key_is_swapped_over_tls_with_the_network_off(world: &World) {
    let network = PrivateNetwork::start(world);
    let (plain, secure) = (format!("http://{}", world.model.address()), "https://model.test");
    world.shell(&format!("grep -rl {plain} ~ | xargs -r sed -i s,{plain},{secure},"));
    let with_urls = |program: agentd_tests::Invocation| {
        program.env("ANTHROPIC_BASE_URL", secure).env("GOOGLE_GEMINI_BASE_URL", secure)
    };
    let daemon = world.daemon_with(|serve| with_urls(network.inside(serve)));
    let session =
        with_urls(run(world, &daemon, "--mode rpc --namespaces off --network off")).detach();
    let ask = |message: &str| {
        with_urls(session.command("send --wait").arg(message)).output().succeeds().text()
    };
    let answer = ask("run: curl -s http://other.test/echo");
    assert!(answer.contains("not an allowed host"), "{answer}");
    session.call("hibernate");
    ask("hello");
    assert_model_has_key(world);
    assert!(network.take_requests().iter().all(|request| request["host"] == "model.test"));
    let guarantees = session.call("inspect")["confinement"]["guarantees"].clone();
    for name in ["network", "secrets"] {
        let found =
            guarantees.as_array().into_iter().flatten().find(|guarantee| guarantee["name"] == name);
        assert!(found.is_some_and(|guarantee| guarantee["status"] == "enforced"), "{found:?}");
    }
}
