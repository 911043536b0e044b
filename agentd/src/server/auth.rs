//! Checks the token of every call.

use std::sync::Arc;

use tonic::{Request, Status, service::Interceptor};

use crate::{
    api::Presence,
    config::Config,
    failure::{Code, Failure, Result},
    state_dir::read_or_invent,
};

const FIX: &str = "Set AGENTD_TOKEN, or pass the daemon's token file with --token-file.";

#[derive(Clone)]
pub struct Gate {
    /// Hashes compare in constant time, whatever the length of what is offered.
    accepted: Arc<[blake3::Hash]>,
    presence: Presence,
}

impl Gate {
    /// Reads the token file, which is made if it is missing.
    pub fn open(config: &Config) -> Result<Self> {
        let from_file = read_or_invent(&config.token_file)?;
        if from_file.is_empty() {
            let message = format!("the token file {} is empty", config.token_file.display());
            return Err(Failure::invalid(
                message,
                "Put a token in it, or delete it to get a new one.",
            ));
        }
        let tokens = config.token.iter().chain([&from_file]);
        let accepted = tokens.map(|token| blake3::hash(token.as_bytes())).collect();
        Ok(Self { accepted, presence: Presence::default() })
    }

    /// Tells `presence` of each call that is let through.
    pub fn noting(self, presence: Presence) -> Self {
        Self { presence, ..self }
    }
}

impl Interceptor for Gate {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(
                Failure::new(Code::AuthRequired, "the call has no bearer token", FIX).into()
            );
        };
        if !self.accepted.contains(&blake3::hash(token.trim().as_bytes())) {
            return Err(
                Failure::new(Code::InvalidApiKey, "the token is not this daemon's", FIX).into()
            );
        }
        drop(self.presence.enter());
        Ok(request)
    }
}
