//! `sandbox-exec --why PATH`. A command is not run: it only adds its installation to the rules.

use std::io::{self, Write};
use std::path::Path;

use super::arguments::Arguments;
use crate::{Error, Plan, find_program};

pub(super) fn print(mut plan: Plan, path: &Path, arguments: &Arguments) -> Result<(), Error> {
    if let Some(name) = arguments.command.first() {
        let program = find_program(name, Some(&plan.search_path), &plan.workspace);
        plan.programs.push(program.ok_or_else(|| Error::ProgramNotFound(name.into()))?);
    }
    let answer = plan.why(path)?;
    let text =
        if arguments.json { serde_json::json!(answer).to_string() } else { answer.to_string() };
    writeln!(io::stdout(), "{text}").map_err(Error::system("print the answer"))
}
