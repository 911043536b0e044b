//! Accepts messages, and answers their retries.

use agentd_types::{Event, MessageId, Result, Retired};

use super::Tenure;
use crate::{
    events::Log,
    session::{
        Letter, Receipt,
        command::Reply,
        journal::{
            inbox::{Earlier, UsedKey},
            record::{Kind, Message},
        },
    },
};

impl Tenure {
    pub(super) fn show_inbox(&self) {
        let (pending, queued) = (self.inbox.len(), self.inbox.previews());
        self.status.send_modify(|status| (status.pending, status.queued) = (pending, queued));
    }

    /// Makes a message durable, unless it is a retry, and leaves `reply` to wait. True if the inbox
    /// grew.
    pub async fn receive(&mut self, letter: Letter, reply: Reply<Receipt>) -> bool {
        let wait = letter.wait;
        let (id, is_new) = match self.inbox.recall(&letter) {
            Ok(None) => (self.accept(letter).await, true),
            Ok(Some(Earlier::Pending(id))) => (Ok(id), false),
            Ok(Some(Earlier::Retired(used))) => {
                self.flush().await;
                let log = self.log.log();
                tokio::spawn(async move { reply.send(recall_receipt(&log, &used).await) });
                return false;
            }
            Err(failure) => (Err(failure), false),
        };
        match id {
            Ok(id) => self.waiters.add_sender(id, wait, reply),
            Err(failure) => {
                reply.refuse(failure);
                return false;
            }
        }
        is_new
    }

    pub async fn accept(&mut self, letter: Letter) -> Result<MessageId> {
        self.inbox.check_room(&letter)?;
        self.touch();
        let message = Message { text: letter.text, key: letter.key, cursor: self.log.last() };
        let id = MessageId(self.ledger.append(Kind::Message(message.clone()), |_| {}).await?.get());
        self.log.push(Event::MessageAccepted { id, text: message.text.clone() });
        self.inbox.push(id, message);
        self.show_inbox();
        Ok(id)
    }
}

/// The answer to a retry of a retired message. It is read from the log, which may no longer have it.
pub async fn recall_receipt(log: &Log, used: &UsedKey) -> Result<Receipt> {
    let (id, outcome) = (used.id, used.outcome);
    let (mut reader, mut found) = (log.read(used.cursor), None);
    while found.is_none()
        && let Some(entries) = reader.next().await?
    {
        found = entries.into_iter().find_map(|entry| match entry.event {
            Event::MessageRetired(retired) if retired.id == id => Some(retired),
            _ => None,
        });
    }
    let (answer, error) = Default::default();
    let retired = found.or(Some(Retired { id, outcome, answer, error }));
    Ok(Receipt { id, retired, wake_failure: None })
}
