//! Local file-system work, kept off the async runtime.

use std::{any::Any, io, panic, path::Path};

use crate::failure::{Code, Failure};

/// The longest path that a client may give, as in the kernel.
pub const MAX_PATH_BYTES: usize = 4096;

type Value = Box<dyn Any + Send>;

/// Runs `work` on a thread that may block.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Without its type, so that the binary holds one copy of tokio's task code, not one for each caller.
    let value = unblock_any(Box::new(|| Box::new(work()))).await;
    *value.downcast().expect("the work returns a T")
}

async fn unblock_any(work: Box<dyn FnOnce() -> Value + Send>) -> Value {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// Describes an I/O error as "cannot `verb` `path`".
pub fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Failure + 'a {
    move |error| {
        let message = format!("cannot {verb} {}: {error}", path.display());
        Failure::new(Code::Internal, message, "Check the path's permissions and the free space.")
    }
}
