//! Serves the scripted model until it is killed, as the default model of an agent under a given home.

use std::path::PathBuf;
use std::{fs, io, thread};

use agentd_tests::{Agent, model::Model};
use clap::Parser;

/// Prints the variables that the agent needs as `NAME=VALUE`, and then a line with its address.
#[derive(Parser)]
struct Arguments {
    /// A home directory in which the agent has no settings yet.
    home: PathBuf,
    #[arg(default_value = "pi")]
    agent: Agent,
}

fn main() -> io::Result<()> {
    let Arguments { home, agent } = Arguments::parse();
    let settings = [".claude.json", ".codex", ".config/opencode", ".gemini", ".pi"];
    if let Some(path) = settings.iter().map(|path| home.join(path)).find(|path| path.exists()) {
        return Err(io::Error::other(format!("{} would be overwritten", path.display())));
    }
    fs::read_dir(&home)?;
    let model = Model::start()?;
    agent.write_settings(&home, model.address())?;
    for (name, value) in agent.variables(model.address()) {
        println!("{name}={value}");
    }
    println!("listening on {}", model.address());
    loop {
        thread::park();
    }
}
