//! `sandbox-exec --why PATH`. If a command is given too, it is not run. Its installation is only
//! added to the rules.

use std::io;
use std::path::Path;

use super::foreground;
use super::output::{print_error, print_result};
use crate::{Error, SandboxPlan};

/// Returns the status to exit with.
pub(super) fn run(plan: &SandboxPlan, path: &Path, as_json: bool) -> Result<u8, Error> {
    let confinement = plan.resolve()?;
    let in_namespace_tier = plan.explain(path, confinement.mounts())?;
    let in_base_tier = plan.explain(path, &[])?;
    // Only starting a sandbox shows which tier this machine allows.
    foreground::run(confinement, |context| {
        let has_namespaces = context.confinement().has_namespaces();
        let explanation = if has_namespaces { &in_namespace_tier } else { &in_base_tier };
        match print_result(io::stdout(), explanation, as_json) {
            Ok(()) => 0,
            Err(error) => print_error(&error, as_json),
        }
    })
}
