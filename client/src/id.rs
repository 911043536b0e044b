//! Generates the random ids that make a request safe to repeat.

use crate::Error;

/// Makes a reference for a new session, for a caller that must know it before the session exists.
pub fn new_reference() -> Result<String, Error> {
    Ok(format!("hs1_{}", random()?))
}

pub(crate) fn random() -> Result<String, Error> {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(
            "INTERNAL",
            format!("the system gave no random bytes: {cause}"),
            "Allow this process to use the system's random source.",
        )
    })?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
