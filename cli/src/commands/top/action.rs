//! What a key can do to the selected session.

use agentd_client::{Client, v1};

use crate::{
    CliError,
    output::{size, text::one_line},
};

/// A line for the operator: a result, or a refusal.
pub type Note = Result<String, String>;

#[derive(Clone, Copy)]
pub enum Action {
    Interrupt,
    Checkpoint,
    Hibernate,
}

impl Action {
    pub fn announce(self, reference: &str) -> String {
        let doing = match self {
            Self::Interrupt => "Interrupting",
            Self::Checkpoint => "Checkpointing",
            Self::Hibernate => "Hibernating",
        };
        one_line(&format!("{doing} {reference}…"))
    }

    pub async fn perform(self, client: Client, reference: String) -> Note {
        let r#ref = reference.clone();
        let saved = |done: &str, taken: v1::Checkpoint| {
            let size = size(taken.bytes);
            format!("{done} {reference}: {} files, {size}, in {}", taken.files, taken.id)
        };
        let outcome = match self {
            Self::Interrupt => {
                client.interrupt_session(&r#ref).await.map(|()| format!("Interrupted {reference}"))
            }
            Self::Checkpoint => {
                let request = v1::CreateCheckpointRequest { r#ref, ..Default::default() };
                client.create_checkpoint(request).await.map(|taken| saved("Checkpointed", taken))
            }
            Self::Hibernate => {
                let request = v1::HibernateSessionRequest { r#ref, ..Default::default() };
                client.hibernate_session(request).await.map(|taken| saved("Hibernated", taken))
            }
        };
        outcome.map(|text| one_line(&text)).map_err(|error| CliError::from(error).to_string())
    }
}
