//! What a confined child needs to know about its sandbox in order to start programs in it.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::Confinement;
use super::host_pids::HostPidResolver;
use super::namespaces::TMP;
use super::proxy::ProxySockets;

/// A file in the private home that Node loads first. It must hold [`NODE_PRELOAD`].
pub(crate) const NODE_PRELOAD_FILE: &str = ".agentd-node.cjs";
/// Node 22 would warn at every start, and older versions refuse the flag that turns a warning off.
pub(crate) const NODE_PRELOAD: &str = "const emit = process.emit;
process.emit = function (name, warning) {
  return name === 'warning' && warning.code === 'UNDICI-EHPA' ? false : emit.apply(this, arguments);
};
";

pub(crate) struct ConfinedContext<'a> {
    confinement: &'a Confinement,
    /// Only a spawner in a PID namespace has one.
    host_pids: Option<HostPidResolver>,
    /// The variables that replace those of each program: the proxy's address and the user's name.
    overrides: Vec<(OsString, OsString)>,
    /// The options that send Java to the proxy, if it and Node are to be sent there.
    java_proxy_options: Option<String>,
}

impl<'a> ConfinedContext<'a> {
    pub(super) fn new(
        confinement: &'a Confinement,
        host_pids: Option<HostPidResolver>,
        proxy: Option<&ProxySockets>,
    ) -> Self {
        let mut overrides = proxy.map(ProxySockets::variables).unwrap_or_default();
        let java_proxy_options =
            proxy.filter(|_| confinement.proxies_every_tool()).map(ProxySockets::java_options);
        if let Some(user) = &confinement.run_as {
            overrides.extend(["USER", "LOGNAME"].map(|name| (name.into(), (&user.name).into())));
        }
        Self { confinement, host_pids, overrides, java_proxy_options }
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
        // Java ignores `TMPDIR`, and the base tier denies `/tmp`.
        if !self.confinement.has_namespaces()
            && !self.confinement.no_sandbox
            && let Some(tmp) = value_of(variables, "TMPDIR").filter(|tmp| tmp != TMP)
        {
            prepend_options(variables, "JAVA_TOOL_OPTIONS", &format!("'-Djava.io.tmpdir={tmp}'"));
        }
        if let Some(options) = &self.java_proxy_options {
            prepend_options(variables, "JAVA_TOOL_OPTIONS", options);
            variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
            let preload =
                value_of(variables, "HOME").map(|home| Path::new(&home).join(NODE_PRELOAD_FILE));
            if let Some(preload) = preload.filter(|file| file.is_file()) {
                prepend_options(variables, "NODE_OPTIONS", &format!("--require {preload:?}"));
            }
        }
        variables.extend_from_slice(&self.overrides);
    }
}

fn value_of(variables: &[(OsString, OsString)], wanted: &str) -> Option<String> {
    variables
        .iter()
        .rfind(|(name, _)| name == wanted)
        .map(|(_, value)| value.to_string_lossy().into())
}

/// The options that the user has set come later, and so win.
fn prepend_options(variables: &mut Vec<(OsString, OsString)>, name: &str, options: &str) {
    let options = format!("{options} {}", value_of(variables, name).unwrap_or_default());
    variables.push((name.into(), options.trim_end().into()));
}
