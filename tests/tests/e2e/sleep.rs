//! When a session goes to sleep, and what it wakes with.

use agentd_tests::model::{self, TOOL_REPORT};
use agentd_tests::{Signal, SleepCommand, TreeSnapshot, World, eventually};

#[test]
fn an_idle_session_hibernates_by_itself_and_its_processes_end() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--idle-timeout 1s"));
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.events().until_state("hibernated");
    daemon.until_no_children();
    assert!(session.history_of("exited").is_empty(), "going to sleep is not an exit");
}

#[test]
fn nothing_outlives_a_hibernation() {
    let world = World::new();
    let daemon = world.daemon();
    let service = SleepCommand::unique();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask(&format!("run: setsid {service} > /dev/null 2>&1 &"));
    service.until_running();
    assert!(daemon.has_children());

    session.hibernate();
    assert!(!service.is_running());
    daemon.until_no_children();
}

#[test]
fn busy_is_not_idle_however_long_the_model_is_silent() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc --idle-timeout 1s stall").detach();
    world.model.request_for("stall");

    // Once a session with twice the timeout has gone to sleep, the first session's timeout has
    // passed too.
    let clock = daemon.agentd("run --mode rpc --idle-timeout 2s -- cat").detach();
    clock.events().until_state("hibernated");
    assert_eq!(session.state(), "busy");

    world.model.release();
    let mut events = session.events();
    assert_eq!(events.until("messageRetired")["answer"], model::answer("stall", 0));
    events.until_state("hibernated");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn busy_is_not_idle_so_only_force_hibernates_a_turn() {
    let world = World::new();
    let daemon = world.daemon();
    let tool = SleepCommand::unique();
    let task = format!("run: echo half > work; {tool}");
    let session = daemon.agentd("run --mode rpc").arg(&task).detach();
    tool.until_running();

    session.command("hibernate --json").output().is_refused_with(1, "SESSION_BUSY");
    assert!(tool.is_running());
    session.call("hibernate --force");
    assert_eq!(session.history_of("messageRetired")[0]["outcome"], "interrupted");

    world.delete_workspace();
    assert_eq!(session.ask("recall"), task);
    assert_eq!(world.read("work"), "half\n");
}

#[test]
fn watching_does_not_keep_a_session_awake_or_wake_it() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc --idle-timeout 2s -- cat").detach();
    let watcher = session.attach();
    let poll = || {
        daemon.sessions();
        session.history();
        session.state()
    };

    eventually("the session hibernates", || poll() == "hibernated");
    assert_eq!(poll(), "hibernated");
    session.send("still watched");
    watcher.until_stdout("still watched\n");
}

#[test]
fn run_stays_attached_across_a_sleep_and_its_input_wakes_the_session() {
    let world = World::new();
    let daemon = world.daemon();
    let mut run = daemon.agentd("run --mode rpc --idle-timeout 1s -- cat").spawn();
    daemon.session(&run.reference()).events().until_state("hibernated");
    run.write(b"wake up\n");
    run.until_stdout("wake up\n");
    run.close_stdin();
    run.finish().prints("wake up\n");
}

#[test]
fn a_sandbox_does_not_stop_until_its_checkpoint_is_durable() {
    let world = World::new();
    let first = world.daemon();
    let session = first.agentd("run --mode rpc stall").detach();
    world.model.request_for("stall");
    world.write("late", "written in mid-turn");
    let before = TreeSnapshot::of(&world.workspace);
    first.end(Signal::SIGTERM).succeeds();
    world.delete_workspace();

    let second = world.daemon();
    let session = session.on(&second);
    assert_eq!(session.state(), "hibernated");
    world.model.release();
    assert_eq!(session.ask("recall"), "stall");
    before.assert_is_at(&world.workspace);
}

#[test]
fn the_workspace_and_the_private_home_survive_sandbox_after_sandbox() {
    let world = World::new();
    let mut daemon = world.daemon();
    let script = r#"while read -r n; do echo $n | tee -a all ~/all > $n; echo "wrote $n"; done"#;
    let session = daemon.agentd("run --mode rpc").sh(script).detach();
    for round in ["1", "2", "3"] {
        let session = session.on(&daemon);
        session.ask(round);
        session.attach().until_stdout(format!("wrote {round}\n"));
        session.hibernate();
        daemon.kill_and_delete_state();
        world.delete_workspace();
        daemon = world.daemon();
    }

    session.on(&daemon).command("restore").output().succeeds();
    assert_eq!(world.shell("cat 1 2 3 all"), "1\n2\n3\n1\n2\n3\n");
    let home = world.program("find").arg(&daemon.state_dir).words("-name all -exec cat {} +");
    home.output().prints("1\n2\n3\n");
}

#[test]
fn a_missing_conversation_fails_the_wake_instead_of_starting_a_blank_one() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc hello").detach();
    let found = session.ask(r#"run: grep -rl '^{"type":"session"' "$HOME""#);
    let remove = daemon.agentd("exec").arg(&session.reference).words("-- rm");
    remove.arg(found.strip_prefix(TOOL_REPORT).unwrap()).output().succeeds();
    session.hibernate();

    session.command("send again --wait --json").output().is_refused_with(1, "RESUME_FAILED");
    let inspected = session.call("inspect");
    assert_eq!(inspected["state"], "hibernated");
    assert_eq!(inspected["pendingMessages"], 1);
    assert!(inspected.to_string().contains("RESUME_FAILED"), "{inspected}");
    assert!(world.model.requests().iter().all(|request| request.message != "again"));
    daemon.until_no_children();
}

#[test]
fn a_checkpoint_is_whole_or_absent() {
    let world = World::new();
    let first = world.daemon();
    world.shell("head -c 3000000 /dev/urandom > noise");
    let session = first.agentd("run --mode rpc -- cat").detach();
    session.hibernate();
    first.kill_and_delete_state();
    // Only the objects that hold the random bytes are this large.
    let damage = "-type f -size +1000k -exec dd if=/dev/zero of={} bs=64 seek=8000 count=1";
    let find = world.program("find").arg(&world.store).words(damage).words("conv=notrunc ;");
    find.output().succeeds().mentions("1+0 records out");
    world.delete_workspace();

    let second = world.daemon();
    let session = session.on(&second);
    session.command("restore --json").output().is_refused_with(1, "CHECKPOINT_CORRUPT");
    assert_eq!(session.state(), "hibernated");
    assert!(!world.workspace.join("noise").exists());
}
