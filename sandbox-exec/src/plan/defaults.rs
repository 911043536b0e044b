//! What every sandbox may reach without asking, less whatever must stay hidden.

use std::fmt;
use std::path::{Path, PathBuf};

use super::caches::Caches;
use super::lookup::Editable;
use super::{SandboxPlan, git, installation, real_path, toolchains};
use crate::confine::{Access, Rule};
use crate::environment::{certificates, real_home};

/// All of `/proc` is listed because a rule for `/proc/self` would name one process only; Landlock
/// keeps other processes' secrets there unreadable. `resolv.conf` often links into `/run`.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/nix/store",
    "/snap",
    "/etc/resolv.conf",
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
];

const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// POSIX semaphores live here, and Python's `multiprocessing` needs them.
const SHARED_MEMORY: &str = "/dev/shm";

/// Why a path is allowed by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    System,
    Device,
    SharedMemory,
    Certificates,
    Installation,
    Toolchain(&'static str),
    Cache(&'static str),
    GitDirectory,
}

/// A real path that is allowed, with all below it.
pub(super) struct Grant {
    pub(super) path: PathBuf,
    pub(super) access: Access,
    pub(super) origin: Origin,
}

/// The defaults of one plan on this machine.
pub(super) struct Defaults {
    pub(super) grants: Vec<Grant>,
    /// The credentials that were found beside toolchains, and that no grant covers.
    pub(super) credentials: Vec<PathBuf>,
}

/// What bounds the defaults of one plan.
pub(super) struct Bounds {
    pub(super) home: Option<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) editable: Editable,
}

pub(super) fn rules(plan: &SandboxPlan, hidden: &[PathBuf]) -> Vec<Rule> {
    let grants = Defaults::of(plan, hidden).grants.into_iter();
    grants.map(|grant| Rule::optional(grant.path, grant.access)).collect()
}

impl Bounds {
    pub(super) fn of(plan: &SandboxPlan, hidden: &[PathBuf]) -> Self {
        let own = [&plan.workspace].into_iter().chain(&plan.home).chain(&plan.tmp).cloned();
        let listed = plan.policy.write.iter().map(|path| plan.workspace.join(path));
        let editable = own.chain(listed).map(|path| real_path(&path));
        Self {
            home: real_home().map(|home| real_path(&home)),
            hidden: hidden.to_vec(),
            editable: Editable(editable.chain([SHARED_MEMORY.into()]).collect()),
        }
    }

    /// Whether all of a tree can be allowed without exposing the real home or a hidden path.
    pub(super) fn admit(&self, tree: &Path) -> bool {
        !self.hides(tree) && !self.hidden.iter().chain(&self.home).any(|it| it.starts_with(tree))
    }

    fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }
}

impl Defaults {
    pub(super) fn of(plan: &SandboxPlan, hidden: &[PathBuf]) -> Self {
        let mut bounds = Bounds::of(plan, hidden);
        let caches = Caches::find(plan, &bounds);
        let mut wanted: Vec<Grant> = caches.grants().collect();
        bounds.editable.0.extend(Grant::writable(&wanted));
        let repository = git::outer_directory(&real_path(&plan.workspace), &bounds);
        bounds.editable.0.extend(repository.clone());
        wanted.extend(repository.map(|path| Grant::new(path, Access::Write, Origin::GitDirectory)));

        let fixed = (SYSTEM.iter().map(|path| (path, Access::Read, Origin::System)))
            .chain(DEVICES.iter().map(|path| (path, Access::Device, Origin::Device)))
            .chain([(&SHARED_MEMORY, Access::Write, Origin::SharedMemory)]);
        wanted.extend(fixed.filter_map(|(path, access, origin)| {
            Some(Grant::new(Path::new(path).canonicalize().ok()?, access, origin))
        }));

        let mut defaults = Self { grants: wanted, credentials: Vec::new() };
        for path in certificates() {
            defaults.allow_reading(&path, Origin::Certificates, &bounds);
        }
        toolchains::add(&mut defaults, plan, &bounds);
        for program in &plan.programs {
            for path in installation::paths(program, plan, &bounds) {
                defaults.allow_reading(&path, Origin::Installation, &bounds);
            }
        }
        defaults.carve(&bounds)
    }

    /// A tree around the real home will be split, and so covers nothing in it.
    pub(super) fn covers(&self, path: &Path, bounds: &Bounds) -> bool {
        let home = bounds.home.as_ref().filter(|home| path.starts_with(home));
        let is_split = |tree| home.is_some_and(|home| home.starts_with(tree));
        self.grants.iter().any(|grant| path.starts_with(&grant.path) && !is_split(&grant.path))
    }

    pub(super) fn allow_reading(&mut self, path: &Path, origin: Origin, bounds: &Bounds) {
        let real = bounds.editable.resolve_fixed(path).filter(|real| !self.covers(real, bounds));
        self.grants.extend(real.map(|real| Grant::new(real, Access::Read, origin)));
    }

    /// Takes the credentials, the hidden paths and the real home out of every grant.
    fn carve(self, bounds: &Bounds) -> Self {
        let Self { grants: wanted, credentials } = self;
        let avoided = credentials.iter().chain(&bounds.hidden).chain(&bounds.home);
        let avoided: Vec<&Path> = avoided.map(PathBuf::as_path).collect();
        let mut grants = Vec::new();
        for grant in wanted.into_iter().filter(|grant| !bounds.hides(&grant.path)) {
            grant.allow_around(&avoided, &mut grants);
        }
        Self { grants, credentials }
    }
}

impl Grant {
    pub(super) fn new(path: PathBuf, access: Access, origin: Origin) -> Self {
        Self { path, access, origin }
    }

    fn writable(grants: &[Self]) -> impl Iterator<Item = PathBuf> {
        grants.iter().filter(|grant| grant.access == Access::Write).map(|grant| grant.path.clone())
    }

    /// Landlock cannot deny a path inside an allowed tree, so a tree that holds one is allowed
    /// entry by entry. A link needs no rule: it is judged by where it leads.
    fn allow_around(self, avoided: &[&Path], grants: &mut Vec<Self>) {
        if !avoided.iter().any(|avoided| avoided.starts_with(&self.path)) {
            grants.push(self);
        } else if !avoided.contains(&self.path.as_path()) {
            for entry in self.path.read_dir().into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                    Self { path: entry.path(), ..self }.allow_around(avoided, grants);
                }
            }
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System => f.write_str("the system"),
            Self::Device => f.write_str("a device"),
            Self::SharedMemory => f.write_str("shared memory"),
            Self::Certificates => f.write_str("certificates"),
            Self::Installation => f.write_str("the program's installation"),
            Self::Toolchain(name) => write!(f, "toolchain: {name}"),
            Self::Cache(name) => write!(f, "cache: {name}"),
            Self::GitDirectory => f.write_str("the workspace's git directory"),
        }
    }
}
