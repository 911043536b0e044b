//! `sandbox-exec --why PATH`. A command is not run: it only adds its installation to the rules.

use std::io;
use std::path::Path;

use super::output::{print, refuse};
use super::supervise;
use crate::{Error, SandboxPlan};

pub(super) fn explain(plan: &SandboxPlan, path: &Path, as_json: bool) -> Result<u8, Error> {
    let confinement = plan.resolve()?;
    let mounts = confinement.namespaces.as_ref().map_or(&[][..], |layout| &layout.mounts);
    let (with_namespaces, without) = (plan.why(path, mounts)?, plan.why(path, &[])?);
    // Only an attempt shows which tier this machine gives.
    supervise::run(confinement, |inside| {
        let answer =
            if inside.confinement.namespaces.is_ok() { &with_namespaces } else { &without };
        print(io::stdout(), answer, as_json).map_or_else(|error| refuse(&error, as_json), |()| 0)
    })
}
