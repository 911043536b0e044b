//! The proxies between the daemons and MinIO, which inject faults and observe writes.

mod http;
mod observer;
mod proxy;

pub use self::observer::JournalObserver;
pub use self::proxy::{StoreCondition, StoreProxy};
