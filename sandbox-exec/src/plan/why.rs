//! Says whether a path may be read and written, and by which rule.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::defaults::Defaults;
use super::lookup::Lookup;
use super::mounts::nearest;
use super::{SandboxPlan, real_path};
use crate::Error;
use crate::confine::Access;
use crate::confine::mounts::{Kind, Mount};
use crate::environment::real_home;

/// What Landlock keeps a sandbox from seeing in the `/proc` entry of a process outside it.
const PROCESS_SECRETS: &[&str] = &["environ", "mem", "maps", "auxv", "fd", "cwd", "root", "exe"];

/// What a sandbox may do with one path, if the file's own permissions allow it too.
#[derive(Serialize)]
pub(crate) struct Explanation {
    path: String,
    /// Where its links lead.
    resolved: String,
    /// Whether the sandbox would find anything there.
    exists: bool,
    read: Verdict,
    write: Verdict,
}

#[derive(Clone, Serialize)]
struct Verdict {
    allowed: bool,
    rule: String,
    /// The file or tree that the rule names.
    path: Option<String>,
}

impl SandboxPlan {
    /// The answer under these mounts, of which the base tier has none.
    pub(crate) fn why(&self, path: &Path, mounts: &[Mount]) -> Result<Explanation, Error> {
        let failed = |cause| Error::Path { role: "the --why path", path: path.into(), cause };
        let absolute = std::path::absolute(path).map_err(failed)?;
        let lookup = Lookup::of(&absolute).ok_or_else(|| failed(rustix::io::Errno::LOOP.into()))?;
        // A link that a mount hides leads nowhere.
        let is_replaced = |path: &Path| nearest(mounts, path).is_some_and(|it| is_empty(it, path));
        let end = lookup.links.iter().find(|link| is_replaced(link)).unwrap_or(&lookup.end);
        let (read, write) = match through_a_process(&lookup) {
            _ if self.policy.no_sandbox => both(Verdict::new(true, "--no-sandbox", None)),
            Some(verdict) => both(verdict),
            None => self.judge_under(nearest(mounts, end), end)?,
        };
        let exists = absolute.exists() && !is_replaced(end);
        Ok(Explanation { path: text(&absolute), resolved: text(end), exists, read, write })
    }

    fn judge_under(&self, mount: Option<&Mount>, path: &Path) -> Result<(Verdict, Verdict), Error> {
        let (read, write) = self.judge(path)?;
        let Some(mount) = mount else { return Ok((read, write)) };
        let verdict = |allowed, rule| Verdict::new(allowed, rule, Some(mount.path()));
        Ok(match mount.kind {
            Kind::Moved(_) | Kind::Memory => both(verdict(true, "a private directory")),
            Kind::Protected => (read, verdict(false, "git's hooks and settings")),
            _ => (read, write),
        })
    }

    /// Rules only add to each other, so any one that covers the path allows it.
    fn judge(&self, path: &Path) -> Result<(Verdict, Verdict), Error> {
        let hidden = self.hidden_paths();
        let Defaults { grants, credentials } = Defaults::of(self, &hidden);
        let asked = self.asked()?.into_iter().map(|it| (it.path, it.access, flag_of(it.role)));
        let given = grants.into_iter().map(|it| (it.path, it.access, it.origin.to_string()));
        let covering: Vec<_> = asked.chain(given).filter(|it| path.starts_with(&it.0)).collect();
        let can_write =
            |access| access == Access::Write || (access == Access::Device && path.exists());
        let writer = covering.iter().find(|(_, access, _)| can_write(*access));

        let Some((tree, _, rule)) = writer.or(covering.first()) else {
            return Ok(both(denial(path, &credentials, &hidden)));
        };
        let verdict = |allowed| Verdict::new(allowed, rule, Some(tree));
        Ok((verdict(true), verdict(writer.is_some())))
    }
}

/// Whether the mount shows nothing of what the host has at `path`.
fn is_empty(mount: &Mount, path: &Path) -> bool {
    path != mount.path() && matches!(mount.kind, Kind::Moved(_) | Kind::Memory | Kind::Cover)
}

/// "the --read path" is the rule `--read`.
fn flag_of(role: &str) -> String {
    role.split(' ').find(|word| word.starts_with("--")).unwrap_or(role).into()
}

fn denial(path: &Path, credentials: &[PathBuf], hidden: &[PathBuf]) -> Verdict {
    let home = real_home().map(|home| real_path(&home));
    let mut denied = (credentials.iter().map(|tree| ("credentials", tree)))
        .chain(hidden.iter().map(|tree| ("the daemon's state", tree)))
        .chain(home.iter().map(|tree| ("the real home", tree)));
    match denied.find(|(_, tree)| path.starts_with(tree)) {
        Some((rule, tree)) => Verdict::new(false, rule, Some(tree)),
        None => Verdict::new(false, "no rule allows it", None),
    }
}

/// Some entries of `/proc` are judged by their process, not by their path.
fn through_a_process(lookup: &Lookup) -> Option<Verdict> {
    lookup.links.iter().chain([&lookup.end]).find_map(|step| {
        let (pid, entry) = step.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
        if pid.parse::<u32>().ok()? == std::process::id() {
            let is_stream = ["fd/0", "fd/1", "fd/2"].contains(&entry);
            is_stream.then(|| Verdict::new(true, "a standard stream", None))
        } else {
            let is_secret = PROCESS_SECRETS.iter().any(|name| Path::new(entry).starts_with(name));
            is_secret.then(|| Verdict::new(false, "another process", None))
        }
    })
}

fn both(verdict: Verdict) -> (Verdict, Verdict) {
    (verdict.clone(), verdict)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl Verdict {
    fn new(allowed: bool, rule: &str, path: Option<&Path>) -> Self {
        Self { allowed, rule: rule.into(), path: path.map(text) }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.path)?;
        if self.resolved != self.path {
            write!(f, " -> {:?}", self.resolved)?;
        }
        if !self.exists {
            f.write_str(" (does not exist)")?;
        }
        write!(f, "\nread   {}\nwrite  {}", self.read, self.write)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<8} {}", if self.allowed { "allowed" } else { "denied" }, self.rule)?;
        self.path.iter().try_for_each(|path| write!(f, " ({path:?})"))
    }
}
