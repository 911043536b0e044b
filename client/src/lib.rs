//! A typed async client for agentd that reconnects and resumes.
//!
//! A call that fails for a temporary reason is retried, in a way that never does its work twice.
//!
//! ```no_run
//! use agentd_client::{Client, Token, v1};
//!
//! # async fn example() -> Result<(), agentd_client::Error> {
//! let client = Client::connect("127.0.0.1:7000".parse()?, Token::new("secret")?).await?;
//! let request = v1::CreateSessionRequest { mode: v1::Mode::Rpc.into(), ..Default::default() };
//! let session = client.create_session(request).await?;
//! let reply = client
//!     .send_message(v1::SendMessageRequest {
//!         r#ref: session.r#ref,
//!         text: "Run the tests.".into(),
//!         wait: true,
//!         ..Default::default()
//!     })
//!     .await?;
//! println!("{}", reply.answer);
//! # Ok(())
//! # }
//! ```
//!
//! # Compatibility
//!
//! What this documentation shows keeps compiling in later releases, but the messages in [`v1`] gain
//! fields, and its enums and `oneof`s gain variants. So:
//!
//! - End every message that you build with `..Default::default()`, even one whose fields you all
//!   set, and allow `clippy::needless_update`.
//! - End every pattern of a message with `..`, and give every `match` a `_` arm.
//! - Do not implement the server traits in [`v1`], which gain methods.
//! - Compare [`Error::code`], not the message, and expect codes that you do not know.

#![forbid(unsafe_code)]

mod address;
mod attach;
mod backoff;
mod client;
mod connection;
mod error;
mod exec_output;
mod health;
mod id;
mod input;
mod replies;
mod socket;
mod tls;
mod token;
mod token_file;
mod transport;
mod tunnel;
mod upload;
mod watch;

pub use address::Address;
pub use agentd_proto::v1;
pub use attach::Attachment;
pub use client::{Client, ClientBuilder};
pub use error::Error;
pub use exec_output::{ExecOutput, new_exec_id};
pub use id::new_reference;
pub use input::Input;
pub use replies::Replies;
pub use token::Token;
#[doc(hidden)]
pub use token_file::TokenEntry;
pub use tunnel::Tunnel;
pub use watch::SessionWatch;
