//! The version, the help, completions and man pages, and how commands treat their terminal or pipe.

use std::fs;

use agentd_tests::{Tmux, World, binaries};

#[test]
fn both_binaries_name_their_version() {
    let world = World::new();
    let version = env!("CARGO_PKG_VERSION");
    world.agentd("--version").output().prints(format!("agentd {version}\n"));
    world.sandbox_exec("--version").output().prints(format!("sandbox-exec {version}\n"));
}

#[test]
fn bash_completes_commands_and_flags() {
    let world = World::new();
    world.write("completions", world.agentd("completions bash").output().succeeds().text());
    for (words, expected) in
        [("agentd session hib", "hibernate\n"), ("agentd session send --wa", "--wait\n")]
    {
        let script = format!(
            r#". ./completions; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _agentd agentd "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        world.program("bash").arg("-c").arg(script).output().prints(expected);
    }
    for shell in ["zsh", "fish"] {
        assert!(world.agentd("completions").arg(shell).output().text().contains("hibernate"));
    }
}

#[test]
fn each_command_has_a_man_page_with_its_examples() {
    let world = World::new();
    world.agentd("man share/man1").output().succeeds();
    assert!(world.read("share/man1/agentd.1").contains("agentd\\-session(1)"));
    let page = world.read("share/man1/agentd-session-send.1");
    assert!(page.contains("idempotency\\-key") && page.contains("Fix the failing test"), "{page}");
    assert!(fs::read_dir(world.workspace.join("share/man1")).unwrap().count() > 50);
    world.agentd("man README.md/below").output().is_refused(1).mentions("README.md/below");
}

#[test]
fn a_closed_pipe_ends_every_kind_of_command_quietly() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.ask("hello");
    // The reader is gone before the command starts.
    let closed = "import os, sys; r, w = os.pipe(); os.close(r); os.dup2(w, 1); os.execv(sys.argv[1], sys.argv[1:])";
    let python = world.program("python3").arg("-c").arg(closed);
    for words in [
        "--help",
        "completions bash",
        "doctor",
        "metrics",
        "session list",
        "session inspect REF",
        "session logs REF --follow",
        "session attach REF",
        "session watch",
        "session export REF -o -",
        "fs cat REF README.md",
        "fs grep REF project",
        "exec REF -- yes",
    ] {
        let command = daemon.agentd(&words.replace("REF", &session.reference));
        let output = command.under(&python).output();
        assert!(output.stderr.is_empty(), "{words}: {}", output.stderr.escape_ascii());
    }
}

#[test]
fn no_color_turns_the_styles_of_the_help_off() {
    let world = World::new();
    for (value, is_styled) in [("", true), ("1", false)] {
        let shell = world.program("sh").arg("-c").arg(r#""$0" man --help; exec cat"#);
        let shell = shell.arg(binaries().join("agentd")).env("NO_COLOR", value);
        let terminal = Tmux::start(shell, 120, 50);
        terminal.until("Examples");
        assert_eq!(terminal.screen_with_escapes().contains('\x1b'), is_styled, "{value:?}");
    }
}
