//! What lies between the daemons and MinIO.

mod http;
mod link;
mod tap;

pub use self::link::{Condition, Link};
pub use self::tap::Tap;
