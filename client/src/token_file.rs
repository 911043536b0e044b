//! The format of a token file, which the daemon and its clients share.

use std::{fmt, time::SystemTime};

use prost_types::Timestamp;

use crate::Error;

/// The most tokens that a file may hold.
const MAX_TOKENS: usize = 1000;
/// The longest token, which must fit in an HTTP header.
const MAX_TOKEN_BYTES: usize = 8 << 10;

/// One line of a token file: `TOKEN [EXPIRY] [# COMMENT]`. `Debug` does not show the token.
#[derive(Clone)]
pub struct TokenEntry {
    secret: String,
    expiry: Option<SystemTime>,
}

impl TokenEntry {
    /// Reads the text of a token file. An error gives the line's number, never its text.
    pub fn parse_file(text: &str) -> Result<Vec<Self>, Error> {
        let text = agentd_types::text::clean(text);
        let mut entries = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let invalid = |cause: &str| {
                let fix = "Write one token to a line, in UTF-8, and after it any expiry, such as 2030-01-31T12:00:00Z.";
                Error::new("INVALID_API_KEY", format!("line {number} {cause}"), fix)
            };
            entries.extend(Self::parse(line).map_err(invalid)?);
            if entries.len() > MAX_TOKENS {
                return Err(invalid(&format!("is past the limit of {MAX_TOKENS} tokens")));
            }
        }
        Ok(entries)
    }

    fn parse(line: &str) -> Result<Option<Self>, &'static str> {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(secret) = words.next() else { return Ok(None) };
        if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("has a token that is not printable ASCII");
        } else if secret.len() > MAX_TOKEN_BYTES {
            return Err("has a token of over 8 KiB");
        }
        let expiry = match words.collect::<Vec<_>>().join(" ") {
            rest if rest.is_empty() => None,
            rest => {
                Some(parse_time(&rest).ok_or("has something after the token that is not a time")?)
            }
        };
        Ok(Some(Self { secret: secret.to_owned(), expiry }))
    }

    /// The token.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// When the daemon stops accepting it.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.expiry
    }
}

fn parse_time(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>().ok()?.try_into().ok()
}

impl fmt::Debug for TokenEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenEntry").field("expiry", &self.expiry).finish_non_exhaustive()
    }
}
