//! What a caller's token allows it to do.

use tonic::Request;

/// The rights of a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// The caller may call every method.
    #[default]
    Full,
    /// The caller may only read. Its calls must not change a session, wake one or make one wait.
    ReadOnly,
}

impl Access {
    /// Returns the rights that the middleware attached to `request`.
    pub fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or_default()
    }
}
