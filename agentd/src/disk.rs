//! Local file-system work, kept off the async runtime.

use std::panic;

/// The longest path that a client may give, as in the kernel.
pub const MAX_PATH_BYTES: usize = 4096;

/// Runs `work` on a thread that may block.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
