//! How the providers reach an engine, and where the engines' API differs from their command lines.

use std::{
    fs::{self, Permissions},
    io::{self, BufRead, BufReader, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    thread,
};

use agentd_tests::{Engine, World};
use serde_json::json;

use super::user::User;

on_both_engines!(
    an_image_may_have_a_short_name_and_a_mounted_path_may_have_a_comma,
    proxy_variables_stay_out_of_the_container,
);

const MOCK_MESSAGE: &str = "refused by the mock engine";

fn an_image_may_have_a_short_name_and_a_mounted_path_may_have_a_comma(engine: Engine) {
    let user = User::new(engine);
    let short_name = format!("agentd-short-{}", std::process::id());
    user.engine_output(&format!("tag {} {short_name}", engine.image()));
    user.configure(&format!("[presets.short]\nimage = '{short_name}'"));
    user.world.shell("git clone -q . ../with,comma");
    let repository = user.world.workspace.with_file_name("with,comma");
    let output = user.run("-p --preset short --repository").arg(repository).sh("ls").output();
    user.engine_output(&format!("rmi {short_name}"));
    output.prints("README.md\n");
}

fn proxy_variables_stay_out_of_the_container(engine: Engine) {
    let user = User::new(engine);
    let proxy = "http://user:proxy-secret@127.0.0.1:1";
    let session = user.run("--mode rpc -- cat").env("ftp_proxy", proxy).detach();
    let described = user.inspect(&session).to_string();
    assert!(described.contains("AGENTD_LOG=") && !described.contains("proxy-secret"));
}

#[test]
fn docker_is_found_by_its_variables_and_by_the_current_context() {
    let user = User::new(Engine::Docker);
    let host = start_mock_engine(&user.world);
    let config_dir = user.world.home.join(".docker");
    let context = json!({ "Name": "mock", "Endpoints": { "docker": { "Host": host } } });
    user.world.write(config_dir.join("contexts/meta/any/meta.json"), context.to_string());
    let run = || user.run("-p -- true");

    run().output().succeeds();
    run().env("DOCKER_HOST", &host).output().is_refused(1).mentions(MOCK_MESSAGE);
    run().env("DOCKER_CONTEXT", "mock").output().is_refused(1).mentions(MOCK_MESSAGE);
    user.world.write(config_dir.join("config.json"), r#"{"currentContext": "mock"}"#);
    run().output().is_refused(1).mentions(MOCK_MESSAGE);
}

#[test]
fn podman_is_found_by_its_variable() {
    let user = User::new(Engine::Podman);
    let run = user.run("-p -- true").env("CONTAINER_HOST", start_mock_engine(&user.world));
    run.output().is_refused(1).mentions(MOCK_MESSAGE);
}

#[test]
fn an_engine_without_a_usable_socket_is_reached_through_its_program() {
    let user = User::new(Engine::Docker);
    let bin = user.world.directory("wrapper");
    let real_docker = user.world.shell("command -v docker");
    let run_with_docker = |script: &str| {
        user.world.write(bin.join("docker"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(bin.join("docker"), Permissions::from_mode(0o755))
            .expect("make the script executable");
        let run =
            user.run("-p -- echo ran").env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
        run.env("DOCKER_HOST", format!("unix://{}/absent.sock", bin.display())).output()
    };

    run_with_docker(&format!("unset DOCKER_HOST; exec {} \"$@\"", real_docker.trim()))
        .prints("ran\n");
    run_with_docker("echo 'no engine here' >&2; exit 1")
        .is_refused(1)
        .mentions("docker failed: no engine here");
}

/// Starts an engine that refuses every request with [`MOCK_MESSAGE`], and returns its URL.
fn start_mock_engine(world: &World) -> String {
    let socket = world.directory("mock").join("engine.sock");
    let listener = UnixListener::bind(&socket).expect("listen on the socket");
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            // A client that only checks whether the socket listens hangs up at once.
            refuse_request(&connection).ok();
        }
    });
    format!("unix://{}", socket.display())
}

fn refuse_request(mut connection: &UnixStream) -> io::Result<()> {
    let mut request = BufReader::new(connection);
    request.read_line(&mut String::new())?;
    let length = MOCK_MESSAGE.len();
    let headers = format!("Connection: close\r\nContent-Length: {length}");
    write!(connection, "HTTP/1.1 403 Forbidden\r\n{headers}\r\n\r\n{MOCK_MESSAGE}")?;
    io::copy(&mut request, &mut io::sink()).map(drop)
}
