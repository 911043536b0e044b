//! Serves the scripted model until it is killed, as the default model of `pi` under a given home.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, io, thread};

use agentd_tests::model::Model;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let home = match arguments.as_slice() {
        [home] if home.is_dir() && !home.join(".pi").exists() => home,
        _ => {
            eprintln!("usage: scripted-model HOME (a directory that has no .pi to overwrite)");
            return Ok(ExitCode::FAILURE);
        }
    };
    let model = Model::start()?;
    model.configure_pi(home)?;
    println!("listening on {}", model.address());
    loop {
        thread::park();
    }
}
