//! The path of a file in a home directory, as a profile names it.

use std::path::Path;

use serde::Deserialize;

/// A relative path that stays inside a home directory, and has no character that is special in a
/// glob.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(try_from = "String")]
pub struct HomePath(String);

impl HomePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns a gitignore-style glob that matches only this path. A glob with no slash would match
    /// the name in every directory, so such a path gets a leading one.
    pub fn to_glob(&self) -> String {
        if self.0.contains('/') { self.0.clone() } else { format!("/{}", self.0) }
    }
}

impl AsRef<Path> for HomePath {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl TryFrom<String> for HomePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.split('/').any(|name| matches!(name, "" | "." | ".." | "~"))
            || path.contains(['*', '?', '[', '{', '\\', '!', '#', '\0'])
        {
            return Err(format!("{path:?} is not a plain path relative to the home"));
        }
        Ok(Self(path))
    }
}
