//! The sizes of what one request may hold.

use std::time::Duration;

use agentd_client::v1::session_service_client::SessionServiceClient;
use agentd_client::v1::{
    CreateSessionRequest, Mode, StartExecRequest, TerminalSize, WriteInputRequest,
};
use agentd_tests::grpc::{channel, request};

use super::rig::Rig;
use super::row::{Row, invalid, of_command, of_status, refused};
use super::{KIB, MIB, text};

const TEN_YEARS: usize = 10 * 365 * 24 * 60 * 60;

/// A command whose words, each with its NUL, have `size` bytes.
fn command<T: From<String>>(size: usize) -> Vec<T> {
    let line = format!("true{}", text(size - "true".len()));
    let (program, rest) = line.split_at("true".len());
    let words = rest.as_bytes()[1..].chunks(64 * KIB).map(|word| text(word.len() - 1));
    [program.to_owned()].into_iter().chain(words).map(T::from).collect()
}

#[test]
fn a_session_past_a_limit_is_not_created() {
    type Fill = fn(&mut CreateSessionRequest, usize);
    let rows: Vec<(Row, Fill)> = vec![
        (invalid("a reference", 64), |it, n| it.r#ref = format!("hs1_{}", text(n))),
        (refused("a user", 256), |it, n| it.user = text(n)),
        (refused("a profile", 256).else_fails("no profile"), |it, n| it.profile = text(n)),
        (refused("an Environment", 256).else_fails("Environment"), |it, n| {
            it.environment = text(n);
        }),
        (refused("a path", 4096).else_fails("INVALID_ARGUMENT"), |it, n| it.cwd = text(n).into()),
        (refused("a label's key", 63), |it, n| it.labels = [(text(n), "v".into())].into()),
        (refused("a command", MIB), |it, n| it.command = command(n - 1)),
        (refused("one argument", 128 * KIB - 1).named("128 KiB"), |it, n| {
            it.command.push(text(n).into());
        }),
        (refused("variables", MIB), |it, n| {
            it.ambient_variables = [("A".into(), text(n - "A=\0".len()))].into();
        }),
        (refused("a task", MIB), |it, n| (it.mode, it.task) = (Mode::Rpc.into(), Some(text(n)))),
        (refused("an option", 127 * KIB), |it, n| {
            (it.mode, it.profile) = (Mode::Rpc.into(), "script".into());
            it.options = [("model".into(), text(n))].into();
        }),
        (refused("excluded patterns", 10_000), |it, n| {
            it.exclude = (0..n).map(|n| format!("/{n}")).collect();
        }),
        (invalid("allowed hosts", 4096), |it, n| {
            let policy = it.policy.insert(Default::default());
            policy.allow_hosts = (0..n).map(|n| format!("h{n}.test")).collect();
            policy.best_effort = true;
        }),
        (invalid("a host's name", 253), |it, n| {
            let policy = it.policy.insert(Default::default());
            policy.allow_hosts = vec![format!("{}{}", "label.".repeat(40), text(n - 240))];
            policy.best_effort = true;
        }),
        (invalid("a terminal", 1000), |it, n| {
            it.terminal = Some(TerminalSize { columns: n as u32, rows: 24 });
        }),
        (invalid("a time", TEN_YEARS).named("ten years"), |it, n| {
            it.idle_timeout = Duration::from_secs(n as u64).try_into().ok();
        }),
    ];
    let rig = Rig::new();
    let created = std::cell::Cell::new(1);
    for (row, fill) in rows {
        rig.check_call(row, async |size| {
            let (mode, command) = (Mode::Print.into(), vec!["true".into()]);
            let mut request = CreateSessionRequest { mode, command, ..Default::default() };
            fill(&mut request, size);
            rig.client.create_session(request).await.map(|_| created.update(|count| count + 1))
        });
    }
    assert_eq!(rig.daemon.sessions().len(), created.get());
    rig.finish();
}

#[test]
fn messages_names_and_commands_are_taken_up_to_their_limits() {
    let rig = Rig::new();
    refused("a message", MIB).check(|n| rig.send(&rig.session, text(n)));
    refused("a write", MIB).check(|n| {
        let data = format!("{}\n", text(n - 1)).into();
        let write = WriteInputRequest { r#ref: rig.reference(), data, ..Default::default() };
        of_status(rig.run(async {
            let mut client = SessionServiceClient::new(channel(&rig.daemon.unix_address));
            client.write_input(request(write, Some(&rig.daemon.token))).await
        }))
    });
    for (what, words) in [
        ("an idempotency key", "session send REF hello --idempotency-key"),
        ("a checkpoint's label", "session checkpoint REF --label"),
    ] {
        rig.check_command(refused(what, 256), |n| rig.agentd(words).arg(text(n)));
    }

    type Fill = fn(&mut StartExecRequest, usize);
    let rows: [(Row, Fill); 4] = [
        (invalid("a command's id", 64), |it, n| it.id = text(n)),
        (refused("a command", MIB), |it, n| it.command = command(n)),
        (refused("one variable", 128 * KIB - 1).named("128 KiB"), |it, n| {
            it.env = [("A".into(), text(n - "A=".len()))].into();
        }),
        (refused("a service", 32 * KIB), |it, n| {
            // Its id and the names of its fields count too.
            let length = if n > 32 * KIB { n } else { n - 256 };
            it.background = true;
            it.env = [("A".into(), text(length))].into();
        }),
    ];
    for (row, fill) in rows {
        rig.check_call(row, async |size| {
            let (r#ref, command) = (rig.reference(), vec!["true".into()]);
            let mut request = StartExecRequest { r#ref, command, ..Default::default() };
            fill(&mut request, size);
            rig.client.start_exec(request).await
        });
    }
    let listed = rig.agentd("exec list REF --json").output();
    assert!(listed.json()[1]["command"].is_array() && listed.stdout.len() < 8 * KIB, "{listed}");
    rig.finish();
}

#[test]
fn endless_input_is_refused_and_not_read_to_its_end() {
    let rig = Rig::new();
    for words in ["--file", "--attach", "--system-prompt-file", "--policy"] {
        let run = rig.agentd("run -p").words(words).arg("/dev/zero");
        let output = run.output();
        assert!(!output.mentions("1 MiB").is_success(), "{output}");
    }
    rig.agentd("session list --token-file /dev/zero").output().mentions(&MIB.to_string());
    let yes = rig.world.program("sh").arg("-c").arg("yes | \"$@\"").arg("sh");
    let send = rig.agentd("session send REF -").under(&yes);
    refused("a message on stdin", MIB).assert_refusal(of_command(&send.output()));

    let unknown = rig.agentd("run -p --json --name").arg(text(100 * KIB)).output();
    assert!(unknown.is_refused_with(1, "AGENT_NOT_FOUND").stderr.len() < 4 * KIB, "{unknown}");
    rig.finish();
}
