//! This process's share of the user's inotify limits. The rest is left to the user's own tools.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A quarter of the user's instances.
pub static INSTANCES: LazyLock<Quota> = LazyLock::new(|| Quota::of("instances", 4));
/// Half of the user's watches.
pub static WATCHES: LazyLock<Quota> = LazyLock::new(|| Quota::of("watches", 2));

pub struct Quota(AtomicUsize);

impl Quota {
    fn of(limit: &str, divisor: usize) -> Self {
        let read = |path: String| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
        let of_machine = read(format!("/proc/sys/fs/inotify/max_user_{limit}")).unwrap_or(0);
        let of_namespace = read(format!("/proc/sys/user/max_inotify_{limit}"));
        Self((of_machine.min(of_namespace.unwrap_or(usize::MAX)) / divisor).into())
    }

    pub fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Takes one, if there is one left.
    pub fn take(&self) -> bool {
        self.0.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    pub fn give_back(&self, count: usize) {
        self.0.fetch_add(count, Relaxed);
    }
}
