//! The daemon's tokens, and which of them a call bears.

use std::path::Path;

use http::{HeaderMap, header::AUTHORIZATION};

use crate::{
    api::Access,
    config::Config,
    failure::{Code, Failure, Result},
    state_dir::read_or_invent,
};

const FIX: &str = "Set AGENTD_TOKEN, or pass the daemon's token file with --token-file.";

/// Hashes compare in constant time, whatever the length of what is offered.
pub struct Tokens {
    full: Vec<blake3::Hash>,
    read_only: Vec<blake3::Hash>,
}

impl Tokens {
    /// Reads the token files. One that is missing is made.
    pub fn open(config: &Config) -> Result<Self> {
        let full = hashes(Some(&config.token_file), config.token.as_deref())?;
        let read_only = hashes(config.read_token_file.as_deref(), config.read_token.as_deref())?;
        if read_only.iter().any(|token| full.contains(token)) {
            return Err(Failure::invalid(
                "the read-only token is the same as the main token",
                "Give --read-token-file a file of its own, which is made if it is missing.",
            ));
        }
        Ok(Self { full, read_only })
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<Access> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Failure::new(Code::AuthRequired, "the call has no bearer token", FIX));
        };
        match blake3::hash(token.trim().as_bytes()) {
            hash if self.full.contains(&hash) => Ok(Access::Full),
            hash if self.read_only.contains(&hash) => Ok(Access::ReadOnly),
            _ => Err(Failure::new(Code::InvalidApiKey, "the token is not this daemon's", FIX)),
        }
    }
}

fn hashes(file: Option<&Path>, given: Option<&str>) -> Result<Vec<blake3::Hash>> {
    let from_file = file.map(read).transpose()?;
    let tokens = given.into_iter().chain(from_file.as_deref());
    Ok(tokens.map(|token| blake3::hash(token.as_bytes())).collect())
}

fn read(file: &Path) -> Result<String> {
    let token = read_or_invent(file)?;
    if token.is_empty() {
        let message = format!("the token file {} is empty", file.display());
        return Err(Failure::invalid(message, "Put a token in it, or delete it to get a new one."));
    }
    Ok(token)
}
