//! Sessions in sandboxes that the command line creates.

/// Makes a test of each function for each engine.
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {
        mod docker {
            $(#[test] fn $test() { super::$test(agentd_tests::Engine::Docker) })+
        }
        mod podman {
            $(#[test] fn $test() { super::$test(agentd_tests::Engine::Podman) })+
        }
    };
}

mod life_cycle;
mod refusals;
mod runs;
mod secrets;

use std::{fs, path::PathBuf};

use agentd_tests::{Engine, Invocation, Session, World, eventually};
use serde_json::Value;

/// A user whose config file has the image under test as its default.
struct User {
    world: World,
    engine: Engine,
}

impl User {
    fn new(engine: Engine) -> Self {
        Self::of(World::new(), engine)
    }

    fn of(world: World, engine: Engine) -> Self {
        let user = Self { world, engine };
        user.configure("");
        user
    }

    fn configure(&self, more: &str) {
        let image = self.engine.image();
        let config = format!("[presets.default]\nimage = '{image}'\nnetwork = 'host'\n{more}");
        self.world.write(self.world.home.join(".config/agentd/config.toml"), config);
    }

    /// `agentd run WORDS` with this provider.
    fn run(&self, words: &str) -> Invocation {
        self.world.agentd("run --sandbox-provider").arg(self.engine.name()).words(words)
    }

    /// `agentd COMMAND REF WORDS`.
    fn on(&self, command: &str, session: &Session, words: &str) -> Invocation {
        self.world.agentd(command).arg(&session.reference).words(words).dir("/")
    }

    fn ask_engine(&self, words: &str) -> String {
        self.engine.command(&self.world, words).output().succeeds().text()
    }

    /// The ids of a session's containers, running or not.
    fn containers(&self, reference: &str) -> Vec<String> {
        let ids = self.ask_engine(&format!("ps -aq --filter label=agentd.session={reference}"));
        ids.lines().map(String::from).collect()
    }

    #[track_caller]
    fn container(&self, session: &Session) -> String {
        let mut ids = self.containers(&session.reference);
        assert_eq!(ids.len(), 1, "{ids:?}");
        ids.remove(0)
    }

    fn inspect(&self, session: &Session) -> Value {
        let inspect = self.engine.command(&self.world, "inspect").arg(self.container(session));
        inspect.output().json()[0].take()
    }

    #[track_caller]
    fn until_no_container(&self, reference: &str) {
        eventually("the container has gone", || self.containers(reference).is_empty());
    }

    fn state_dir(&self) -> PathBuf {
        self.world.home.with_file_name("xdg/agentd")
    }

    /// The references that have a directory under this name in the state directory.
    fn references_in(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.state_dir().join(name)).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        for reference in self.references_in("sandboxes") {
            drop(self.engine.containers(&format!("label=agentd.session={reference}")));
        }
    }
}
