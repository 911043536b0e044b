//! What an operator sees of a session: `inspect`, `logs`, and references cut short.

mod details;
mod escapes;
mod logs;
mod prefixes;
