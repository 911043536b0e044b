//! Reads a file whose contents go to the daemon as text.

use std::{fs::File, io::Read, path::Path};

use crate::CliError;

const MAX_BYTES: u64 = 1 << 20;

/// The text as it would be without a byte-order mark and with LF line ends.
pub fn read(path: &Path) -> Result<String, CliError> {
    let refuse = |cause: &dyn std::fmt::Display| {
        let fix = "Give the path of a text file of at most 1 MiB.";
        CliError::invalid(format!("cannot read {}: {cause}", path.display()), fix)
    };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > MAX_BYTES {
        return Err(refuse(&"it is too large"));
    }
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"it is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
