//! A one-line file that gets a random value on first use, such as a token or a daemon's id.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use crate::{
    error::{Result, cannot},
    random::random_hex,
    text::without_bom,
};

/// Returns the line in the file. If the file is missing, it is first created with mode 0600 and 256
/// random bits in hexadecimal.
pub fn read_or_create_random(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(without_bom(&text).trim().to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_random(path).map_err(cannot("create", path))
        }
        Err(error) => Err(cannot("read", path)(error)),
    }
}

/// Writes a temporary file and renames it, so that no reader sees a partial value.
fn create_random(path: &Path) -> io::Result<String> {
    let value = random_hex::<32>()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{value}")?;
    file.persist_noclobber(path)?;
    Ok(value)
}
