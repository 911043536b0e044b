//! What an operator sees of a session: `inspect`, `logs`, and prefixes of references.

mod details;
mod escapes;
mod logs;
mod prefixes;
