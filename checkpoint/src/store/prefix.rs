//! The rules for the names of prefixes, which every backend shares.

use std::cmp::Ordering;

const MAX_NAME_LENGTH: usize = 255;

pub fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Compares names in the order in which S3 lists them, which is as if each ended with `/`.
pub fn compare_names(one: &str, other: &str) -> Ordering {
    one.bytes().chain(*b"/").cmp(other.bytes().chain(*b"/"))
}
