//! Reads a key from a file, in whichever form it was made.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::format::cipher::Cipher;
use crate::format::id::unhex;
use crate::{Error, Result};

/// In bytes, or in characters of text.
const MIN_KEY: usize = 32;
const MAX_KEY_FILE: usize = 64 << 10;

/// The secret that encrypts a store.
#[derive(Clone, Debug)]
pub struct EncryptionKey(pub(super) Cipher);

impl EncryptionKey {
    /// Reads at least 32 random bytes or characters. Text is read without its byte-order mark and
    /// white space, and 32 bytes are the same key whether raw, in hexadecimal or in base64.
    ///
    /// The key is not stretched, so a password will not do. This call blocks.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |why: String| {
            Error::invalid(format!(
                "cannot use the key file {path:?}: {why}; a new key is made by \
                 `head -c 32 /dev/urandom | base64 > FILE`"
            ))
        };
        let mut contents = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_KEY_FILE as u64 + 1).read_to_end(&mut contents))
            .map_err(|error| refuse(error.to_string()))?;
        if contents.len() > MAX_KEY_FILE {
            return Err(refuse(format!("it is larger than {MAX_KEY_FILE} bytes")));
        }
        match secret(contents) {
            secret if secret.len() >= MIN_KEY => Ok(Self(Cipher::new(&secret))),
            _ => Err(refuse(format!("it is too short, with under {MIN_KEY} bytes of key"))),
        }
    }
}

fn secret(contents: Vec<u8>) -> Vec<u8> {
    let bare = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents);
    let text: Vec<u8> = bare.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let Some(text) = String::from_utf8(text).ok().filter(|text| !text.contains(char::is_control))
    else {
        return contents;
    };
    let base64 = || BASE64_STANDARD.decode(&text).ok()?.try_into().ok();
    unhex::<MIN_KEY>(&text).or_else(base64).map_or_else(|| text.into_bytes(), Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_under(contents: impl AsRef<[u8]>) -> Result<[u8; 32]> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        let key = EncryptionKey::from_file(&file)?;
        assert_eq!(format!("{key:?}"), "EncryptionKey(<hidden>)");
        Ok(key.0.name(b"chunk"))
    }

    #[test]
    fn one_key_may_be_written_in_many_ways() {
        let raw = name_under([0xab; 32]).unwrap();
        let base64 = BASE64_STANDARD.encode([0xab; 32]);
        for text in ["ab".repeat(32), "AB".repeat(32) + "\n", format!("\u{feff}{base64}\r\n\r\n")] {
            assert_eq!(name_under(text).unwrap(), raw);
        }
        let line = "Zq7!mV0#pL2$xR9%tB4^nK6&wD1*hS3(";
        assert_eq!(name_under(line).unwrap(), name_under(format!("{line}\n")).unwrap());
        assert_ne!(name_under(line).unwrap(), raw);
    }

    #[test]
    fn a_file_that_is_too_short_or_too_long_is_refused_with_a_recipe() {
        let padded = format!("hunter2{}", "\n".repeat(25));
        for contents in [b"".to_vec(), padded.into(), vec![0xab; 31], vec![1; MAX_KEY_FILE + 1]] {
            assert!(name_under(contents).unwrap_err().to_string().contains("/dev/urandom"));
        }
    }
}
