//! A limit on open calls that refuses the next one, where HTTP/2's own would have it wait.

use std::sync::Arc;

use agentd_types::{ApiError, ErrorCode, Result};
use http::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::body::Body;

use super::tap::tap;

#[derive(Clone)]
pub struct Quota {
    free: Arc<Semaphore>,
    limit: usize,
    what: &'static str,
    fix: &'static str,
}

impl Quota {
    pub fn new(limit: usize, what: &'static str, fix: &'static str) -> Self {
        Self { free: Arc::new(Semaphore::new(limit)), limit, what, fix }
    }

    pub fn take(&self) -> Result<OwnedSemaphorePermit> {
        Arc::clone(&self.free).try_acquire_owned().map_err(|_| {
            let message = format!("the limit of {} {} is reached", self.limit, self.what);
            ApiError::new(ErrorCode::LimitExceeded, message, self.fix)
        })
    }
}

/// Keeps `permits` until just before the caller learns that the call is over.
pub fn hold(permits: impl Send + Unpin + 'static, response: Response<Body>) -> Response<Body> {
    let mut held = Some(permits);
    response.map(|body| tap(body, move |frame| drop(held.take_if(|_| frame.is_trailers()))))
}
