//! `sandbox-exec --why PATH`. A command is not run: it only adds its installation to the rules.

use std::io::{self, Write};
use std::path::Path;

use super::arguments::Arguments;
use super::{refuse, supervise};
use crate::{Error, Plan, find_program};

pub(super) fn print(mut plan: Plan, path: &Path, arguments: &Arguments) -> Result<u8, Error> {
    if let Some(name) = arguments.command.first() {
        let program = find_program(name, Some(&plan.search_path), &plan.workspace);
        plan.programs.push(program.ok_or_else(|| Error::ProgramNotFound(name.into()))?);
    }
    let confinement = plan.resolve()?;
    let mounts = confinement.namespaces.as_ref().map_or(&[][..], |layout| &layout.mounts);
    let (with_namespaces, without) = (plan.why(path, mounts)?, plan.why(path, &[])?);
    // Only an attempt shows which tier this machine gives.
    supervise::run(confinement, |inside| {
        let answer =
            if inside.confinement.namespaces.is_ok() { &with_namespaces } else { &without };
        let text =
            if arguments.json { serde_json::json!(answer).to_string() } else { answer.to_string() };
        let printed = writeln!(io::stdout(), "{text}").map_err(Error::system("print the answer"));
        printed.map_or_else(|error| refuse(&error, arguments.json), |()| 0)
    })
}
