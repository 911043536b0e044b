//! `agentd health`: whether a daemon serves. It is the image's health check.

use std::process::ExitCode;

use agentd_client::{Client, Token};
use serde_json::json;

use crate::{Address, CliError, Globals, stdio};

#[derive(Debug, clap::Args)]
pub struct Health {}

impl Health {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let address = match globals.given_address()? {
            Some(address) => address,
            None => Address::Unix(globals.locations().socket()?),
        };
        globals.with_tls(Client::builder(address, Token::new("unsent")?))?.check_health().await?;
        if globals.json {
            stdio::print_json(json!({ "status": "serving" })).await?;
        } else {
            stdio::print("serving").await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
