//! What a confined child needs to know about its sandbox in order to start programs in it.

use std::ffi::OsString;
use std::io;

use super::Confinement;
use super::host_pids::HostPidResolver;
use super::namespaces::TMP;

pub(crate) struct ConfinedContext<'a> {
    confinement: &'a Confinement,
    /// Only a spawner in a PID namespace has one.
    host_pids: Option<HostPidResolver>,
    /// The variables that replace those of each program: the proxy's address and the user's name.
    overrides: Vec<(OsString, OsString)>,
}

impl<'a> ConfinedContext<'a> {
    pub(super) fn new(
        confinement: &'a Confinement,
        host_pids: Option<HostPidResolver>,
        proxy_variables: Vec<(OsString, OsString)>,
    ) -> Self {
        let mut overrides = proxy_variables;
        if let Some(user) = &confinement.run_as {
            overrides.extend(["USER", "LOGNAME"].map(|name| (name.into(), (&user.name).into())));
        }
        Self { confinement, host_pids, overrides }
    }

    /// The confinement that was applied to this process.
    pub(crate) fn confinement(&self) -> &Confinement {
        self.confinement
    }

    /// The id that a child of this process has outside the sandbox. The child must not have been
    /// reaped.
    pub(crate) fn host_pid(&self, pid: u32) -> io::Result<u32> {
        match &self.host_pids {
            Some(resolver) => resolver.host_pid(pid),
            None => Ok(pid),
        }
    }

    /// Changes a program's environment to fit the sandbox. The overrides are appended, so the caller
    /// must let the last variable with a given name win.
    pub(crate) fn adjust_environment(&self, variables: &mut Vec<(OsString, OsString)>) {
        if let Some(tmp) = &self.confinement.tmp
            && let Some(alias) = self.confinement.tmp_alias()
        {
            for (_, value) in variables.iter_mut().filter(|(_, value)| value == tmp) {
                value.clone_from(&alias);
            }
        }
        if !self.confinement.has_namespaces() && !self.confinement.no_sandbox {
            point_java_to_tmpdir(variables);
        }
        variables.extend_from_slice(&self.overrides);
    }
}

/// Java ignores `TMPDIR`, and the base tier denies `/tmp`. Options that the user has set come later, and so win.
fn point_java_to_tmpdir(variables: &mut Vec<(OsString, OsString)>) {
    const OPTIONS: &str = "JAVA_TOOL_OPTIONS";
    let value_of = |wanted: &str| {
        variables.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.to_string_lossy())
    };
    if let Some(tmp) = value_of("TMPDIR").filter(|tmp| tmp != TMP) {
        let options = format!("'-Djava.io.tmpdir={tmp}' {}", value_of(OPTIONS).unwrap_or_default());
        variables.push((OPTIONS.into(), options.trim_end().into()));
    }
}
