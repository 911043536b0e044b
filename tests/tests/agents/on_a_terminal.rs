//! What a person sees on a terminal: the agent's own screen, a chat, and the progress of a turn.

use std::thread;
use std::time::Duration;

use agentd_tests::model::answer;
use agentd_tests::{Agent, SleepCommand, Tmux, World, eventually, offline};

use crate::fixture::{UNTIL_GO, assert_contains, model_has_seen, run, text};
use crate::support_table::checks;

for_each_agent!(
    the_agents_own_screen_has_the_users_settings,
    a_chat_shows_calls_and_asks_about_them
);

fn the_agents_own_screen_has_the_users_settings(world: &World) {
    checks(world, &["Its own screen"]);
    world.agent.trust(&world.home, &world.workspace).expect("trust the workspace");
    let daemon = world.daemon();
    let prompt = match world.agent {
        Agent::Claude => "❯",
        Agent::Codex => "script default",
        Agent::Gemini => "Type your message",
        Agent::OpenCode => "ctrl+p",
        Agent::Pi => "[Extensions]",
    };
    let terminal = Tmux::start(run(world, &daemon, "--tty"), 100, 40);
    terminal.until(prompt);
    terminal.type_text("hello");
    terminal.until("hello");
    // Agents take an Enter that follows the text faster than a person types for a part of a paste.
    thread::sleep(Duration::from_millis(500));
    terminal.press("Enter");
    terminal.until(&answer("hello", 0));
    terminal.press("C-]");
    assert_eq!(terminal.finish(), 0);

    let session = daemon.session(&text(&daemon.sessions()[0]["ref"]));
    session.call("hibernate --force");
    let awake_after = session.history().len();
    session.call("restore");
    eventually("the woken screen shows the conversation", || {
        let output = session.history().into_iter().skip(awake_after);
        output
            .filter_map(|event| event["data"].as_str().map(str::to_owned))
            .collect::<String>()
            .contains("Earlier")
    });
}

fn a_chat_shows_calls_and_asks_about_them(world: &World) {
    let daemon = world.daemon();
    let chat = Tmux::start(daemon.agentd(&format!("chat --profile {}", world.agent)), 100, 80);
    let mut turns = 0;
    let mut until_prompt = || {
        turns += 1;
        chat.until_screen("has a prompt", |screen| {
            screen.lines().filter(|line| line.starts_with('>')).count() == turns
        })
    };
    until_prompt();
    chat.enter("say: # Plan\\n\\n- be **bold**");
    assert_contains(&until_prompt(), "\nPlan\n\n• be bold\n");
    assert_contains(&chat.screen_with_escapes(), "\x1b[1mbold");

    chat.enter("run: touch denied");
    chat.until("Allow it?");
    chat.enter("n too risky");
    until_prompt();
    assert!(model_has_seen(world, "too risky") && !world.workspace.join("denied").exists());

    chat.enter("run: echo $((6 * 7))");
    chat.until_screen("asks again", |screen| screen.matches("Allow it?").count() == 2);
    chat.enter("a");
    assert_contains(&until_prompt(), "\n  42\n");

    let sleep = SleepCommand::unique();
    chat.enter(&format!("run: {sleep}"));
    sleep.until_running();
    chat.press("C-c");
    assert_contains(&until_prompt(), "The turn was interrupted.");
    chat.press("C-d");
    assert_eq!(chat.finish(), 0);
    chat.until("Session: hs1_");
}

#[test]
fn codex_and_pi_are_offered_when_only_they_are_installed() {
    offline(Agent::Codex, |world| {
        let daemon = world.daemon();
        let chat = Tmux::start(daemon.agentd("chat"), 100, 30);
        chat.until("  1. codex\n  2. pi\nWhich one? [pi]:");
        chat.enter("1");
        chat.until("Chatting with codex");
        chat.until("\n>");
        chat.enter("hello");
        chat.until(&answer("hello", 0));
    });
}

#[test]
fn a_task_and_a_message_show_their_progress_on_stderr() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let to_file = world.program("sh").arg("-c").arg(r#"exec "$0" "$@" >../answer"#);
    for command in [daemon.agentd("run -p"), session.command("send --wait").dir(&world.workspace)] {
        let message = format!("run: {UNTIL_GO} && rm go && echo $((6 * 7))");
        let terminal = Tmux::start(command.arg(message).under(&to_file), 100, 20);
        terminal.until("[bash] until");
        terminal.until("running bash");
        world.write("go", "");
        assert_eq!(terminal.finish(), 0);
        let screen = terminal.until("\n  42\n");
        assert!(!screen.contains("running bash") && !screen.contains("thinking"), "{screen}");
        assert_eq!(world.read("../answer"), "The tool printed: 42\n");
    }
}
