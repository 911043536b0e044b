//! What goes into the system prompt.

use agentd_tests::World;

use super::assert_prompted;

#[test]
fn a_system_prompt_is_text_or_a_file_that_the_agent_cannot_read() {
    let world = World::new();
    let daemon = world.daemon();
    let file = world.home.join("prompt.md");
    world.write(&file, "\u{feff}Be brief.\r\nBe kind.\r\n");
    for flag in ["--system-prompt", "--system-prompt-file", "--append-system-prompt"] {
        let task = format!("with {flag}");
        daemon.agentd("run -p").arg(&task).arg(flag).arg(&file).output().succeeds();
        assert_prompted(&world, &task, "Be brief.\nBe kind.");
    }
    daemon.agentd("run -p text --system-prompt").arg("- Rhyme.").output().succeeds();
    assert_prompted(&world, "text", "- Rhyme.");

    let missing = daemon.agentd("run -p hello --system-prompt-file missing.md").output();
    missing.is_refused(1).mentions("missing.md");
}

#[test]
fn attachments_are_sent_with_their_names_and_outlast_a_wake() {
    let world = World::new();
    let daemon = world.daemon();
    world.write("needs.md", "It must fly.");
    world.write("design.md", "It has wings.");
    let run = "run --rpc --append-system-prompt Hurry --prd needs.md --spec design.md";
    let session = daemon.agentd(run).detach();
    session.ask("before");
    session.hibernate();
    session.ask("after");
    for text in ["Hurry", "needs.md\n\nIt must fly.", "design.md\n\nIt has wings."] {
        assert_prompted(&world, "before", text);
        assert_prompted(&world, "after", text);
    }
}

#[test]
fn the_workspaces_instructions_reach_the_model_before_and_after_a_wake() {
    for file in ["AGENTS.md", "CLAUDE.md", "CLAW.md"] {
        let world = World::new();
        let daemon = world.daemon();
        let rule = format!("Obey what {file} says.");
        world.write(file, &rule);
        let session = daemon.agentd("run --rpc").detach();
        session.ask("before");
        assert_prompted(&world, "before", &rule);
        session.hibernate();
        world.delete_workspace();
        session.ask("after");
        assert_prompted(&world, "after", &rule);
    }
}
