//! Runs blocking work off the async runtime, on threads that end with the work.

use std::any::Any;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ScopedJoinHandle};

use tokio::task::JoinHandle;

use crate::{Error, Result};

/// Each worker holds a few MiB of buffers, so this bounds memory on a large machine.
const MAX_WORKERS: usize = 16;

static WORKERS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS));

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // Without its type, so that the binary holds one copy of tokio's task code, not one for each caller.
    type Erased = Box<dyn FnOnce() -> Result<Box<dyn Any + Send>> + Send>;
    let work: Erased = Box::new(|| Ok(Box::new(work()?)));
    let value = join(tokio::task::spawn_blocking(work)).await?;
    Ok(*value.downcast().expect("the work returns a T"))
}

pub async fn join<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_) => Error::Aborted,
    })?
}

/// Applies `work` to every item on all cores. Keeps the order, and stops at the first error.
pub fn map<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
    map_with(items, || (), |(), item| work(item), |()| Ok(()))
}

/// Like [`map`], with a state for each worker that `start` makes and `finish` consumes.
pub fn map_with<I: Sync, S, T: Send>(
    items: &[I],
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &I) -> Result<T> + Sync,
    finish: impl Fn(S) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::from_iter(items.iter().map(|_| None)));
    on_threads(items.len().min(*WORKERS), &|| {
        let mut state = start();
        loop {
            let position = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(position) else { break };
            let result =
                work(&mut state, item).inspect_err(|_| next.store(items.len(), Relaxed))?;
            lock(&results)[position] = Some(result);
        }
        finish(state)
    })?;
    Ok(std::mem::take(&mut *lock(&results)).into_iter().flatten().collect())
}

/// Runs `worker` on this thread, and on others up to `count` in all.
fn on_threads(count: usize, worker: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
    thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let others: Vec<_> = (1..count)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
            .collect();
        worker()?;
        let join = |other: ScopedJoinHandle<_>| other.join().unwrap_or_else(|it| resume_unwind(it));
        others.into_iter().try_for_each(join)
    })
}

/// Locks a mutex. A panic in its last holder reaches the caller by way of [`join`].
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
