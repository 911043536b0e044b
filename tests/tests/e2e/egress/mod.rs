//! The proxy, the secrets and the list of hosts. Each test has a network namespace of its own.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod changes;
mod provider_keys;
mod secrets;
mod streams;
mod tools;
mod without_namespaces;

use agentd_tests::{Agent, Daemon, Invocation, PrivateNetwork, Session, World, offline};
use serde_json::Value;

const TOKEN: &str = PrivateNetwork::TOKEN;
const TIERS: [&str; 2] = ["--namespaces off", "--namespaces on"];

/// Runs `test` beside a private network, with a daemon inside that.
fn with_network(test: impl FnOnce(&World, &PrivateNetwork, &Daemon)) {
    offline(Agent::Pi, |world| {
        let network = PrivateNetwork::start(world);
        test(world, &network, &network.daemon(world));
    });
}

/// Starts a session whose caller has the token in the variable `TOKEN`.
fn start(daemon: &Daemon, flags: &str) -> Session {
    daemon.agentd("run --mode rpc").env("TOKEN", TOKEN).words(flags).words("-- cat").detach()
}

fn exec(daemon: &Daemon, session: &Session, script: &str) -> Invocation {
    daemon.agentd("exec").arg(&session.reference).words("-- sh -ec").arg(script)
}

/// Whether each request since the last call had the real token.
fn had_token(network: &PrivateNetwork) -> Vec<bool> {
    network.take_requests().iter().map(|request| request["hasToken"] == true).collect()
}

fn guarantee(session: &Session, name: &str) -> Value {
    let inspected = session.call("inspect");
    let guarantees = inspected["confinement"]["guarantees"].as_array().unwrap();
    guarantees.iter().find(|guarantee| guarantee["name"] == name).cloned().unwrap_or_default()
}

fn notices(session: &Session) -> String {
    session.history_of("notice").iter().map(|notice| notice["text"].to_string()).collect()
}
