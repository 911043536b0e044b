//! Times the real binaries beside their peers, and prints a Markdown table for each benchmark.
//! `scripts/bench` fetches the peers, builds everything and runs this.

#![forbid(unsafe_code)]

mod chart;
mod checkpoint;
mod confinement;
mod container;
mod daemon;
mod error;
mod exec;
mod machine;
mod programs;
mod scale;
mod table;
mod timing;
mod wake;

use std::env;
use std::process::ExitCode;

use crate::error::Error;
use crate::table::Table;

type Benchmark = (&'static str, fn() -> Result<Table, Error>);

const BENCHMARKS: &[Benchmark] = &[
    ("confinement", confinement::run),
    ("exec", exec::run),
    ("checkpoint", checkpoint::run),
    ("scale", scale::run),
    ("wake", wake::run),
    ("container", container::run),
];

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the named benchmarks, or all of them. `--chart` draws the tables on stdin instead.
fn run(names: &[String]) -> Result<(), Error> {
    let chosen = match names {
        [only] if only == "--chart" => {
            print!("{}", chart::draw(&std::io::read_to_string(std::io::stdin())?));
            return Ok(());
        }
        [] => BENCHMARKS.to_vec(),
        names => names.iter().map(|name| find(name)).collect::<Result<_, _>>()?,
    };
    for (name, benchmark) in chosen {
        println!("## {name}\n\n{}", benchmark()?);
    }
    Ok(())
}

fn find(name: &str) -> Result<Benchmark, Error> {
    BENCHMARKS.iter().copied().find(|(known, _)| *known == name).ok_or_else(|| {
        let known: Vec<&str> = BENCHMARKS.iter().map(|(known, _)| *known).collect();
        Error::UnknownBenchmark { name: name.into(), known: known.join(", ") }
    })
}
