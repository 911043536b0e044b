//! Tests of the harness itself. If a comparison missed a difference, other tests would pass
//! wrongly.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};

use agentd_tests::model::{self, TOOL_REPORT};
use agentd_tests::{FlakyProxy, Invocation, SleepCommand, TreeSnapshot, World};

fn bare_pi(world: &World) -> Invocation {
    world.program("pi").words("-p --continue").env("PI_OFFLINE", "1").env("PI_TELEMETRY", "0")
}

#[test]
fn the_scripted_model_drives_pi_without_agentd() {
    let world = World::new();
    let say = |message: &str| bare_pi(&world).output_from(message.as_bytes());

    say("run: echo $((6 * 7))").prints(format!("{TOOL_REPORT}42\n"));
    say("hello").prints(model::answer("hello", 1) + "\n");
    say("recall").prints("run: echo $((6 * 7))\nhello\n");
    say("fail").mentions(model::FAILURE);

    let mut stalled = bare_pi(&world).spawn();
    stalled.write(b"stall");
    stalled.close_stdin();
    world.model.request_for("stall");
    assert!(!stalled.has_exited());
    world.model.release();
    stalled.finish().prints(model::answer("stall", 4) + "\n");
}

#[test]
fn a_tree_snapshot_notices_every_kind_of_difference() {
    let world = World::new();
    let date = "touch -h -d @1000.000000001 . *";
    let make = format!("rm -rf t; mkdir t; cd t; echo a > a; ln a b; ln -s a link; {date}");
    let tree_after = |change: &str| {
        world.shell(&format!("{make}; {change}"));
        TreeSnapshot::of(&world.workspace.join("t"))
    };

    let original = tree_after("");
    assert_eq!(tree_after(""), original);
    for change in ["echo b > a", "chmod +x a", "ln -sf b link", "rm b; cp a b", "mkfifo new"] {
        assert_ne!(tree_after(&format!("{change}; {date}")), original, "{change}");
    }
    assert_ne!(tree_after("touch -d @1000.000000002 a"), original);
}

#[test]
fn a_sleep_command_is_found_only_while_it_runs() {
    let world = World::new();
    let sleep = SleepCommand::unique();
    let process = world.program("env").words(&sleep.to_string()).spawn();
    sleep.until_running();
    assert!(!SleepCommand::unique().is_running());
    drop(process);
    assert!(!sleep.is_running());
}

#[test]
fn a_flaky_proxy_cuts_where_it_is_told_to() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = FlakyProxy::cutting_after(&[2, 4], &server.local_addr().unwrap().to_string());
    for expected in ["ab", "abcd", "abcdef"] {
        let client = TcpStream::connect(&proxy.address).unwrap();
        server.accept().unwrap().0.write_all(b"abcdef").unwrap();
        assert_eq!(io::read_to_string(client).unwrap(), expected);
    }
    assert!(proxy.made_every_cut());
}
