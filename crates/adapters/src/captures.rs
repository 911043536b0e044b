//! Values taken from an agent's output and kept with each checkpoint. The private home's path may
//! differ at every wake, so a path inside it is stored without it.

use std::{ffi::OsString, path::Path};

use agentd_types::ResumeState;

/// The longest value that is kept: any path fits.
const MAX_CAPTURE_BYTES: usize = 16 * 1024;
const IN_HOME: &str = "{home}/";

/// Keeps `value`. One that is empty or too long leaves the name unset.
pub(super) fn store(captures: &mut ResumeState, name: &str, value: String, home: &Path) {
    if value.is_empty() || value.len() > MAX_CAPTURE_BYTES {
        captures.remove(name);
        return;
    }
    let portable = match Path::new(&value).strip_prefix(home) {
        Ok(relative) => format!("{IN_HOME}{}", relative.display()),
        Err(_) => value,
    };
    captures.insert(name.to_owned(), portable);
}

/// The value as an agent that lives in `home` knows it.
pub(super) fn recall(captures: &ResumeState, name: &str, home: &Path) -> Option<OsString> {
    let value = captures.get(name)?;
    Some(value.strip_prefix(IN_HOME).map_or_else(|| value.into(), |rest| home.join(rest).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_past_the_limit_unsets_its_name() {
        let mut captures = ResumeState::new();
        for (length, is_kept) in [(MAX_CAPTURE_BYTES, true), (MAX_CAPTURE_BYTES + 1, false)] {
            store(&mut captures, "name", "x".repeat(length), Path::new("/home"));
            assert_eq!(captures.contains_key("name"), is_kept);
        }
    }
}
