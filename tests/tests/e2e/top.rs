//! `agentd top`, in a real terminal.

use agentd_tests::model::TOOL_REPORT;
use agentd_tests::{Session, Signal, Tmux, World, eventually};

/// Waits until the session's row holds `text`.
#[track_caller]
fn until_row(top: &Tmux, session: &Session, text: &str) -> String {
    let is_row = |line: &str| line.contains(&session.reference[..12]) && line.contains(text);
    top.until_screen(&format!("has a row with {text:?}"), |screen| screen.lines().any(is_row))
}

fn has_colour(top: &Tmux) -> bool {
    let screen = top.screen_with_escapes();
    (30..=38).any(|code| screen.contains(&format!("\x1b[{code}")))
}

#[test]
fn top_shows_a_session_at_work_and_its_keys_act_on_it() {
    let world = World::new();
    let daemon = world.daemon();
    let top = Tmux::start(daemon.agentd("top"), 140, 40);
    top.until("No sessions");

    let other = daemon.agentd("run -p -C").arg(world.directory("other")).sh("echo bye").detach();
    until_row(&top, &other, "exited");
    top.until("│bye");
    let session = daemon.agentd("run --mode rpc").detach();
    until_row(&top, &session, "idle");
    top.press("Home");
    session.ask("run: mkdir src && echo made | tee src/new.rs README.md");
    for text in
        ["> run: mkdir", &format!("{TOOL_REPORT}made"), "│  new.rs", " M README.md", "?? src/"]
    {
        top.until(text);
    }
    assert!(has_colour(&top));

    session.send("run: while :; do :; done");
    until_row(&top, &session, "MiB");
    top.until_screen("shows a busy CPU", |screen| {
        let percent = |word: &str| word.strip_suffix('%')?.parse::<u32>().ok();
        screen.contains('█') && screen.split_whitespace().any(|word| percent(word) >= Some(5))
    });
    top.press("h");
    top.until("SESSION_BUSY");
    top.press("i");
    top.until("turn interrupted");
    until_row(&top, &session, "idle");
    top.press("c");
    let screen = top.until("Checkpointed");
    let taken = session.call("checkpoints");
    assert!(
        taken
            .as_array()
            .unwrap()
            .iter()
            .any(|checkpoint| screen.contains(checkpoint["id"].as_str().unwrap()))
    );
    top.press("h");
    until_row(&top, &session, "hibernated");
    top.until_screen("shows the stored files", |screen| {
        screen.contains("Files, from its checkpoint") && screen.contains("│  new.rs")
    });
    top.until("Not awake here");

    top.enter("/exited");
    top.until_screen("shows one session", |screen| {
        screen.contains("│bye") && !screen.contains("> run") && screen.contains("1 match")
    });
    other.call("destroy");
    top.until("No session matches");
    top.press("q");
    assert_eq!(top.finish(), 0);
    assert_eq!(session.state(), "hibernated");
}

#[test]
fn watching_with_top_lets_a_session_sleep_and_a_read_only_token_changes_nothing() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_READ_TOKEN", "only-for-looking"));
    let viewer = daemon.agentd("top").env("AGENTD_TOKEN", "only-for-looking").env("NO_COLOR", "1");
    let viewer = Tmux::start(viewer, 100, 24);
    let operator = Tmux::start(daemon.agentd("top"), 100, 24);
    let session = daemon.agentd("run --mode rpc --idle-timeout 3s");
    let session = session.sh(format!("({}); exec cat", crate::UNTIL_GO)).detach();
    for top in [&viewer, &operator] {
        top.until("No changes.");
        top.until("README.md");
    }
    viewer.press("h");
    viewer.until("read-only");
    assert!(!has_colour(&viewer));

    world.write("go", "");
    until_row(&operator, &session, "hibernated");
    operator.until("Not awake here");
    operator.press("C-c");
    assert_eq!(operator.finish(), 0);
    assert!(session.history_of("state").iter().all(|event| event["state"] != "waking"));
}

#[test]
fn an_agents_escape_sequences_never_reach_the_terminal_of_top() {
    let world = World::new();
    let script = r"printf '\033]2;taken\007\033[?1049l\033[31mred\033[m\n'";
    let control = Tmux::start(world.program("sh").arg("-c").arg(script), 80, 24);
    eventually("the sequence sets a title", || control.variable("pane_title") == "taken");

    world.write("name\x1b]2;taken\x07", "");
    let daemon = world.daemon();
    let flood = "yes 0123456789 | head -c 5000000; echo";
    daemon.agentd("run --mode rpc").sh(format!("{flood}; {script}; exec cat")).detach();
    let top = Tmux::start(daemon.agentd("top"), 100, 24);
    for text in ["│red ", r"│name\u{1b}]2;taken\u{7}", r"?? name\u{1b}"] {
        top.until(text);
    }
    let full_screen = daemon.agentd("run --tty -C").arg(world.directory("other"));
    let full_screen = full_screen.sh(format!(r"{script}; printf '\033[1;5Hplaced'; exec cat"));
    until_row(&top, &full_screen.detach(), "");
    top.press("Home");
    top.until("│red placed");
    assert_ne!(top.variable("pane_title"), "taken");
    assert_eq!(top.variable("alternate_on"), "1");
}

#[test]
fn top_outlasts_resizes_and_its_daemon_and_always_gives_the_terminal_back() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("top").output().is_refused(1).mentions("terminal");

    let session = daemon.agentd("run --mode rpc").sh("echo hello; exec cat").detach();
    let noting_pid = world.program("sh").arg("-c").arg(r#"echo $$ >../pid; exec "$@""#).arg("sh");
    let top = Tmux::start(daemon.agentd("top").under(&noting_pid), 100, 24);
    top.until("│hello");
    top.resize(2, 1);
    top.until_screen("is only the marker", |screen| screen.trim() == ">");
    top.resize(40, 7);
    top.until_screen("is only the table", |screen| {
        screen.contains("STATE") && !screen.contains("Output")
    });
    top.press("Tab Tab");
    top.until("│README.md");
    top.press("Escape");
    top.resize(100, 24);
    top.until_screen("has every pane", |screen| {
        screen.contains("│hello") && screen.contains("┌ Git")
    });

    session.hibernate();
    daemon.signal(Signal::SIGSTOP);
    top.until("Reconnecting");
    let daemon = daemon.crash_and_restart();
    session.send("again");
    top.until_screen("is live again", |screen| {
        screen.contains("│again") && !screen.contains("Reconnecting")
    });
    until_row(&top, &session, "idle");

    drop(daemon);
    top.until("Reconnecting");
    world.shell("kill -TERM $(cat ../pid)");
    assert_eq!(top.finish(), 143);
}
