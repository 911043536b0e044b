//! What a caller's token allows.

use tonic::Request;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Full,
    /// It may look, but neither change a session, wake it nor hold it back.
    ReadOnly,
}

impl Access {
    pub fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or_default()
    }
}
