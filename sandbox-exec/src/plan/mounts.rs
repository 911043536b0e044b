//! Works out the mounts of the namespace tier: what is writable, private, covered and protected.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::lookup::Lookup;
use super::{SandboxPlan, git, real_path};
use crate::confine::mounts::{Kind, Mount};
use crate::confine::namespaces::TMP;
use crate::confine::user::User;
use crate::confine::{Access, Rule};

/// Ordered by path, so that parents come first.
type Wanted = BTreeMap<PathBuf, Kind>;

pub(super) fn list(
    plan: &SandboxPlan,
    rules: &[Rule],
    hidden: &[PathBuf],
    user: Option<&User>,
) -> Vec<Mount> {
    let mut wanted = Wanted::new();
    for rule in rules {
        let kind = wanted.entry(rule.path().into()).or_insert(Kind::Readable);
        if rule.access == Access::Write {
            *kind = Kind::Writable;
        }
    }
    add_private(plan, rules, &mut wanted);
    for path in hidden {
        let Ok(found) = path.metadata() else { continue };
        wanted.insert(path.clone(), if found.is_dir() { Kind::Cover } else { Kind::Mask });
    }
    if let Some(user) = user {
        add_passages(user, rules, &mut wanted);
    }
    add_links(plan, &mut wanted);
    git::protect_settings(plan, &mut wanted);
    needed(wanted)
}

/// A directory that the policy names stays the host's.
fn add_private(plan: &SandboxPlan, rules: &[Rule], wanted: &mut Wanted) {
    let tmp = plan.tmp.as_deref().map(real_path);
    let private = [
        (TMP, tmp.clone().map_or(Kind::Memory, |tmp| Kind::Moved(tmp.into()))),
        ("/dev/shm", Kind::Memory),
        ("/dev/pts", Kind::Terminals),
    ];
    for (path, kind) in private {
        let path = Path::new(path);
        let is_named = rules.iter().any(|rule| rule.required && path.starts_with(rule.path()));
        if is_named || !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            continue;
        }
        if let Kind::Moved(source) = &kind {
            wanted.remove(Path::new(source));
        }
        wanted.insert(path.into(), kind);
    }
}

/// Covers each directory that would keep the user from a path of the policy, as root's home does.
fn add_passages(user: &User, rules: &[Rule], wanted: &mut Wanted) {
    for rule in rules {
        let closed = rule.path().ancestors().skip(1).filter(|parent| !user.can_enter(parent));
        if let Some(outermost) = closed.last() {
            wanted.entry(outermost.into()).or_insert(Kind::Cover);
        }
    }
}

/// Rules name real paths, but programs come to them by links, which a cover would hide.
fn add_links(plan: &SandboxPlan, wanted: &mut Wanted) {
    let searched: Vec<PathBuf> = std::env::split_paths(&plan.search_path).collect();
    let commands = (searched.iter().filter(|directory| directory.starts_with(TMP)))
        .flat_map(|directory| directory.read_dir().into_iter().flatten().flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path());
    let named = (plan.policy.read.iter().chain(&plan.policy.write))
        .chain(plan.programs.iter().chain(&plan.home).chain(&searched))
        .chain([&plan.workspace])
        .map(|path| plan.workspace.join(path));
    let lookups = named.chain(commands).filter_map(|path| Lookup::of(&path));
    for link in lookups.flat_map(|lookup| lookup.links) {
        if let Ok(target) = link.read_link() {
            wanted.entry(link).or_insert(Kind::Link(target.into()));
        }
    }
}

/// The mount through which a path is seen. Parents come first in the list.
pub(super) fn nearest<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    mounts.iter().rfind(|mount| mount.kind != Kind::Pinned && path.starts_with(mount.path()))
}

/// Leaves out each mount that would change nothing, given the nearest one above it.
fn needed(wanted: Wanted) -> Vec<Mount> {
    let mut mounts: Vec<Mount> = Vec::new();
    for (path, kind) in wanted {
        let above = nearest(&mounts, &path);
        let in_writable = above.is_some_and(|above| above.kind == Kind::Writable);
        let in_private = above.filter(|above| matches!(above.kind, Kind::Moved(_) | Kind::Memory));
        let needs_place =
            in_private.is_some() || above.is_some_and(|above| above.kind == Kind::Cover);
        let is_needed = match kind {
            Kind::Writable => !in_writable,
            Kind::Readable | Kind::Link(_) => needs_place,
            Kind::Protected | Kind::Pinned => in_writable,
            Kind::Cover | Kind::Mask => !needs_place,
            Kind::Moved(_) | Kind::Memory | Kind::Terminals => true,
        };
        if !is_needed {
            continue;
        }
        // The way to it is read-only, or a write beside it would seem to work and then be lost.
        let way = in_private.and_then(|private| {
            path.ancestors().skip(1).find(|parent| parent.parent() == Some(private.path()))
        });
        mounts.extend(way.map(|way| Mount { path: way.into(), kind: Kind::Cover, needs_place }));
        mounts.push(Mount { path: path.into(), kind, needs_place });
    }
    mounts
}
