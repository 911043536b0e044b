//! `agentd fs`. Whatever a test tries to reach outside a workspace is a canary that it made.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod asleep;
mod changes;
mod escapes;
mod finding;
mod transfers;
mod watching;

use agentd_tests::{Daemon, Invocation, Output, Session, World};

/// A session whose agent is a shell.
struct Fixture {
    session: Session,
    daemon: Daemon,
    world: World,
}

impl Fixture {
    fn new() -> Self {
        Self::on(World::new(), "")
    }

    fn on(world: World, options: &str) -> Self {
        let daemon = world.daemon();
        let session = daemon.agentd("run --mode rpc").words(options).words("-- sh").detach();
        Self { session, daemon, world }
    }

    /// `agentd fs VERB REF REST`, from `"VERB REST"`. It starts beside the workspace.
    fn command(&self, words: &str) -> Invocation {
        let (verb, rest) = words.split_once(' ').unwrap_or((words, ""));
        let fs = self.daemon.agentd("fs").arg(verb).arg(&self.session.reference).words(rest);
        fs.dir(self.world.workspace.parent().unwrap())
    }

    #[track_caller]
    fn fs(&self, words: &str) -> Output {
        self.command(words).output()
    }

    #[track_caller]
    fn put(&self, path: &str, contents: &str) -> Output {
        self.command("put -").words(path).output_from(contents.as_bytes())
    }

    #[track_caller]
    fn refuses(&self, words: &str, code: &str) {
        self.command(words).arg("--json").output().is_refused_with(1, code);
    }
}
