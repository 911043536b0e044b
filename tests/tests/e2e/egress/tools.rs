//! Real tools use the proxy, trust the session's CA, and reach a private server with a placeholder.

use agentd_tests::{PrivateNetwork, World, toolchains};
use serde_json::json;

use super::{TIERS, TOKEN, exec, had_token, start, with_network};

fn add_repository(world: &World, network: &PrivateNetwork) {
    world.shell(&format!("git clone -q --bare . {:?}/project", network.directory));
}

#[test]
fn git_pushes_with_the_token_that_it_was_cloned_with() {
    with_network(|world, network, daemon| {
        add_repository(world, network);
        for (index, tier) in TIERS.iter().enumerate() {
            let run = daemon
                .agentd("run -p --repository https://api.test/git/project --allow-host api.test")
                .words(tier);
            let run = run.env("AGENTD_GIT_TOKEN", TOKEN);
            let push = format!("env; git push -q origin HEAD:refs/heads/b{index}");
            run.clone().sh(&push).output().exits(128);
            let output = run.words("--secret AGENTD_GIT_TOKEN@api.test").sh(&push).output();
            assert!(!output.succeeds().text().contains(TOKEN));
            world.shell(&format!("git -C {:?}/project rev-parse b{index}", network.directory));
        }
    });
}

#[test]
fn a_clones_token_does_not_follow_a_redirect_to_another_host() {
    with_network(|world, network, daemon| {
        add_repository(world, network);
        for (host, follows) in [("api.test", true), ("other.test", false)] {
            let run = daemon.agentd(&format!(
                "run -p --repository https://api.test/to/{host}/git/project -- true"
            ));
            assert_eq!(run.env("AGENTD_GIT_TOKEN", TOKEN).output().is_success(), follows);
            assert_eq!(had_token(network).contains(&true), follows);
        }
    });
}

#[test]
fn a_ca_that_only_the_users_settings_name_is_still_trusted() {
    with_network(|world, network, _| {
        add_repository(world, network);
        world.shell(&format!("git config --global http.sslCAInfo {:?}", network.ca_file()));
        let daemon = world.daemon_with(|serve| network.behind_proxy(serve));
        let session = start(&daemon, "--secret TOKEN@api.test");
        let script = r#"git ls-remote "https://me:$TOKEN@api.test/git/project"; git ls-remote https://other.test/none"#;
        let output = exec(&daemon, &session, script).output();
        assert!(output.mentions("not found").text().contains("HEAD"));
    });
}

#[test]
fn real_tools_reach_a_private_server() {
    toolchains();
    with_network(|world, network, _| {
        let cargo = std::path::Path::new(env!("CARGO")).parent().unwrap();
        world.shell(&format!(
            "ln -s {:?}/bin/* {cargo:?}/cargo {cargo:?}/rustc ../bin",
            toolchains()
        ));
        let serve =
            |path: &str, contents: &str| world.write(network.directory.join(path), contents);
        serve("npm/dep", &json!({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0"}}}).to_string());
        serve(
            "simple/dep/index.html",
            r#"<a href="dep-1.0-py3-none-any.whl">dep-1.0-py3-none-any.whl</a>"#,
        );
        serve("go/example.com/dep/@v/list", "v1.0.0\n");
        serve("go/example.com/dep/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
        serve("go/example.com/dep/@v/v1.0.0.mod", "module example.com/dep\n");
        serve("cargo/config.json", r#"{"dl": "https://api.test/files", "auth-required": true}"#);
        serve("cargo/3/d/dep", &json!({"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "0".repeat(64)}).to_string());
        serve("word", "\"served\"\n");
        world.write(world.home.join(".npmrc"), "registry=https://api.test/files/npm/\n//api.test/files/npm/:_authToken=${TOKEN}\nupdate-notifier=false\ncafile=/etc/ssl/certs/ca-certificates.crt\n");
        world.write("Cargo.toml", "[package]\nname = 'app'\n[lib]\npath = 'lib.rs'\n[dependencies]\ndep = { version = '1', registry = 'own' }\n");
        world.write(
            "Get.java",
            r#"class Get { public static void main(String[] a) throws Exception {
            System.out.print(new String(new java.net.URL(a[0]).openStream().readAllBytes())); } }"#,
        );
        let url = r#""https://api.test/files/word?key=$TOKEN""#;
        let tools = [
            format!("node -e 'fetch(process.argv[1]).then((r) => r.text()).then(console.log)' {url}"),
            format!("python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' {url}"),
            format!("java Get.java {url}"),
            "npm view dep version".into(),
            r#"python3 -m venv ~/venv; ~/venv/bin/pip index versions --disable-pip-version-check -i "https://me:$TOKEN@api.test/files/simple" dep"#.into(),
            r#"cd; GOSUMDB=off GOFLAGS=-modcacherw GOPROXY="https://me:$TOKEN@api.test/files/go" go list -m -versions example.com/dep@latest"#.into(),
            "CARGO_REGISTRIES_OWN_INDEX=sparse+https://api.test/files/cargo/ CARGO_REGISTRIES_OWN_TOKEN=$TOKEN \
             CARGO_REGISTRIES_OWN_CREDENTIAL_PROVIDER=cargo:token cargo generate-lockfile".into(),
            "GH_NO_UPDATE_NOTIFIER=1 GH_ENTERPRISE_TOKEN=$TOKEN gh api --hostname api.test files/word".into(),
        ];
        let daemon = network.daemon(world);
        for tier in TIERS {
            let session =
                start(&daemon, &format!("{tier} --allow-host api.test --secret TOKEN@api.test"));
            for script in &tools {
                exec(&daemon, &session, script).output().succeeds();
                assert!(had_token(network).contains(&true), "{tier}: {script}");
            }
        }
    });
}

#[test]
fn node_and_java_reach_an_allowed_host_as_curl_does_and_node_says_nothing_of_it() {
    with_network(|world, network, daemon| {
        world.write(
            "Get.java",
            r#"class Get { public static void main(String[] a) throws Exception {
            System.out.println(new java.net.URL(a[0]).openStream().read()); } }"#,
        );
        let script = r#"node -e 'fetch("http://api.test/echo").then((r) => console.log(r.status))' 2>&1; java Get.java http://api.test/echo"#;
        for tier in TIERS {
            let policy = format!("{tier} --allow-host api.test");
            for launcher in [
                daemon.agentd("run -p").words(&policy),
                network.inside(world.sandbox_exec(&policy)),
            ] {
                launcher.sh(script).output().succeeds().has_stdout("200\n123\n");
            }
        }
    });
}
