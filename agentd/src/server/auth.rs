//! The daemon's tokens, and which of them a call bears.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use agentd_client::TokenEntry;
use agentd_types::{ApiError, ErrorCode, Result};
use http::{HeaderMap, header::AUTHORIZATION};

use super::reload::{Reloading, Source};
use crate::{api::Access, config::Config, state_dir::read_or_invent};

const FIX: &str = "Set AGENTD_TOKEN, or pass the daemon's token file with --token-file.";
/// In a file that has changed, a last line with no line end is whole only if it is this long.
const MIN_UNENDED_BYTES: usize = 8;
/// How often the token of an open call is checked again.
const RECHECK_PERIOD: Duration = Duration::from_secs(2);

/// A token that was accepted.
#[derive(Clone, Copy)]
pub struct Pass {
    hash: blake3::Hash,
    pub access: Access,
}

pub struct Tokens {
    full: Keyring,
    read_only: Keyring,
}

/// The tokens of one kind: from a variable, and from a file.
struct Keyring {
    given: Option<Known>,
    file: Option<Reloading<Listing>>,
}

struct Listing {
    tokens: Vec<Known>,
    text: String,
}

/// Hashes compare in constant time, whatever the length of what is offered.
#[derive(Clone, Copy)]
struct Known {
    hash: blake3::Hash,
    expiry: Option<SystemTime>,
}

impl Tokens {
    /// Reads the token files. One that is missing is made.
    pub fn open(config: &Config) -> Result<Self> {
        Ok(Self {
            full: Keyring::open("tokens", Some(&config.token_file), &config.token)?,
            read_only: Keyring::open(
                "read-only tokens",
                config.args.read_token_file.as_ref(),
                &config.read_token,
            )?,
        })
    }

    pub async fn check_distinct(&self) -> Result<()> {
        let (full, read_only) = (self.full.all().await, self.read_only.all().await);
        if read_only.iter().any(|token| full.iter().any(|other| other.hash == token.hash)) {
            return Err(ApiError::invalid(
                "the read-only token is the same as the main token",
                "Give --read-token-file a file of its own, which is made if it is missing.",
            ));
        }
        Ok(())
    }

    pub async fn check(&self, headers: &HeaderMap) -> Result<Pass> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(ApiError::new(
                ErrorCode::AuthRequired,
                "the call has no bearer token",
                FIX,
            ));
        };
        let hash = blake3::hash(token.trim().as_bytes());
        Ok(Pass { hash, access: self.access_of(hash).await? })
    }

    /// Returns once the token has expired, been removed or lost some of its rights.
    pub async fn revocation(&self, pass: Pass) -> ApiError {
        loop {
            tokio::time::sleep(RECHECK_PERIOD).await;
            match self.access_of(pass.hash).await {
                Ok(Access::ReadOnly) if pass.access == Access::Full => {
                    let message = "the token has become read-only";
                    return ApiError::new(
                        ErrorCode::PermissionDenied,
                        message,
                        "Use the daemon's main token.",
                    );
                }
                Ok(_) => {}
                Err(failure) => return failure,
            }
        }
    }

    async fn access_of(&self, hash: blake3::Hash) -> Result<Access> {
        // A token that a later edit puts in both files gets the lesser right.
        for (keyring, access) in [(&self.read_only, Access::ReadOnly), (&self.full, Access::Full)] {
            let mut matches = keyring.all().await;
            matches.retain(|known| known.hash == hash);
            match matches.iter().filter_map(|known| known.expiry).min() {
                Some(expiry) if expiry <= SystemTime::now() => return Err(expired(expiry)),
                _ if matches.is_empty() => {}
                _ => return Ok(access),
            }
        }
        Err(ApiError::new(ErrorCode::InvalidApiKey, "the token is not this daemon's", FIX))
    }
}

fn expired(expiry: SystemTime) -> ApiError {
    let expiry = humantime::format_rfc3339_seconds(expiry.max(SystemTime::UNIX_EPOCH));
    let fix = "Use a newer token from the daemon's token file.";
    ApiError::new(ErrorCode::AuthExpired, format!("the token expired at {expiry}"), fix)
}

impl Keyring {
    fn open(what: &'static str, file: Option<&PathBuf>, given: &Option<String>) -> Result<Self> {
        let file = file.map(|file| {
            if !file.exists() {
                read_or_invent(file)?;
            }
            Reloading::open(what, vec![file.clone()], |files, last| Listing::read(&files[0], last))
        });
        let given = given.as_ref().map(|token| Known::new(token, None));
        Ok(Self { given, file: file.transpose()? })
    }

    async fn all(&self) -> Vec<Known> {
        let mut all = Vec::from_iter(self.given);
        if let Some(file) = &self.file {
            all.extend(&file.current().await.tokens);
        }
        all
    }
}

impl Known {
    fn new(token: &str, expiry: Option<SystemTime>) -> Self {
        Self { hash: blake3::hash(token.as_bytes()), expiry }
    }
}

impl Listing {
    fn read(file: &Source, last: Option<&Self>) -> Result<Self> {
        let refuse = |cause: &str, fix: &str| {
            ApiError::invalid(format!("the token file {} {cause}", file.path.display()), fix)
        };
        let text = String::from_utf8_lossy(&file.bytes).into_owned();
        let entries = TokenEntry::parse_file(&text)
            .map_err(|error| refuse(&format!("is wrong: {}", error.message()), error.fix()))?;
        if entries.is_empty() {
            return Err(refuse("is empty", "Put a token in it, or delete it to get a new one."));
        }
        if last.is_some_and(|last| is_cut_short(&text, &last.text)) {
            return Err(refuse("seems half written", "End its last line with a newline."));
        }
        let tokens = entries.iter().map(|entry| Known::new(entry.secret(), entry.expiry()));
        Ok(Self { tokens: tokens.collect(), text })
    }
}

/// The start of a token must not become a token, nor a token lose its expiry. A missing line end
/// alone proves nothing, since most Kubernetes secrets have none.
fn is_cut_short(text: &str, before: &str) -> bool {
    let tail = text.rsplit(['\n', '\r']).next().unwrap_or_default().trim();
    let was_longer = |line: &str| line.len() > tail.len() && line.starts_with(tail);
    !tail.is_empty()
        && !tail.starts_with('#')
        && (tail.len() < MIN_UNENDED_BYTES
            || before.split(['\n', '\r']).map(str::trim).any(was_longer))
}
