//! A setting comes from its flag, else its variable, else the config file.

use std::net::TcpListener;

use agentd_tests::{Invocation, World, eventually};
use serde_json::json;

const USUAL: &str = ".config/agentd/config.toml";

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let world = World::new();
    world.write(world.home.join(USUAL), "\u{feff}models = ['a', 'b']\r\ndefault_model = 'b'\r\n");
    let models = |adjust: fn(Invocation) -> Invocation| {
        world.daemon_with(adjust).agentd("agent models --json").output().json()
    };
    let listed = |models: &[&str], default| json!({"models": models, "defaultModel": default});
    assert_eq!(models(|serve| serve.env("AGENTD_MODELS", "")), listed(&["a", "b"], "b"));
    assert_eq!(models(|serve| serve.env("AGENTD_MODELS", "c, b")), listed(&["c", "b"], "b"));
    let all = models(|serve| {
        serve.env("AGENTD_MODELS", "c,b").env("AGENTD_DEFAULT_MODEL", "d").words("--models d")
    });
    assert_eq!(all, listed(&["d"], "d"));
}

#[test]
fn paths_are_relative_to_the_file_for_the_daemon_and_the_cli() {
    let world = World::new();
    let directory = world.directory("etc");
    let file = directory.join("agentd.toml");
    world.write(
        &file,
        "state_dir = 'state'\nstore = 'saved'\ntoken_file = '~/secret'\nlisten = ['unix:more.sock']\n\
         max_sessions = 1\nexit_when_idle = true\nidle_timeout = '0s'\n",
    );
    let serve = world.agentd("serve --config ../etc/agentd.toml --idle-timeout 1h");
    let _serve = serve.env("AGENTD_EXIT_WHEN_IDLE", "false").env("AGENTD_LOG", "").spawn();
    eventually("the daemon listens", || directory.join("state/agentd.sock").exists());

    let session = world.agentd("run --mode rpc -- cat").env("AGENTD_CONFIG", &file).detach();
    assert!(directory.join("saved").join(&session.reference).exists());
    let run = world.agentd("run --mode json --token-file").arg(world.home.join("secret"));
    let run = run.words("--addr unix:../etc/more.sock -- true");
    run.output().is_refused_with(1, "LIMIT_EXCEEDED");
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_place() {
    let world = World::new();
    for (text, line, cause) in [
        ("lease = '5s'\n\nidle_timout = '1m'", 3, "`idle_timout`. The nearest is `idle_timeout`"),
        ("tls-cert = 'a'", 1, "`tls-cert`. The nearest is `tls_cert`"),
        ("# Images\n[preset.small]\ncpus = 1", 2, "`preset`. The nearest is `presets`"),
        ("\nlease = 'soon'", 2, "'soon'"),
        ("max_sessions = 0", 1, "--max-sessions"),
        ("mesh_tls = 'perhaps'", 1, "neither true nor false"),
        ("store = ['a', 'b']", 1, "`store` takes no array"),
        ("\n\nlease = ", 3, "Correct that line"),
    ] {
        world.write(world.home.join(USUAL), text);
        let refused = world.agentd("serve").output();
        refused.is_refused(1).mentions(&format!("config.toml, line {line}:")).mentions(cause);
    }
    world.write(world.home.join(USUAL), "leese = '5s'");
    world.agentd("session list").output().is_refused(1).mentions("The nearest is `lease`");
    world.write(world.home.join(USUAL), "");
    let serve = world.agentd("serve").env("AGENTD_LOG_FORMAT", "xml");
    serve.output().is_refused(1).mentions("AGENTD_LOG_FORMAT").mentions("text, json");
}

#[test]
fn a_wrong_preset_is_named_with_its_place() {
    let world = World::new();
    world.write(world.home.join(USUAL), "[presets.mine]\r\n\r\ncpus = 'many'\r\n");
    let refused = world.agentd("run -p --preset mine -- true").output();
    refused.is_refused(1).mentions("config.toml, line 3:").mentions("many");
}

#[test]
fn the_on_demand_daemon_leaves_the_settings_of_a_server_alone() {
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let settings = format!(
        "listen = '{address}'\nmetrics_listen = '{address}'\ntls_cert = 'missing'\n\
         token_file = 'token'\nmodels = ['mine']\n[presets.small]\ncpus = 1\n"
    );
    world.write(world.home.join(USUAL), settings);
    let models = world.agentd("agent models").env("AGENTD_HEALTH_LISTEN", address.to_string());
    models.output().prints("mine  (default)\n");
    assert!(world.home.join(USUAL).with_file_name("token").exists());
}
