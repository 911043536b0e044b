//! The messages that wait for their turn, and the idempotency keys of those that have had it.

use std::{collections::VecDeque, sync::Arc};

use agentd_checkpoint::History;
use agentd_types::{ApiError, MessageId, Outcome, Result, Seq};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    record::{Kind, Message, from_json, to_json},
    stored::Stored,
};
use crate::session::{Letter, error::Error};

/// The name of the attachment that holds the keys.
pub const KEYS: &str = "keys";

const MAX_PENDING: usize = 1_000;
const MAX_PENDING_BYTES: usize = 64 << 20;
const MAX_KEYS: usize = 10_000;

#[derive(Default)]
pub struct Inbox {
    pending: VecDeque<(MessageId, Message)>,
    /// Oldest first.
    used_keys: VecDeque<UsedKey>,
    /// How often the oldest message has been delivered, as far as crashes are concerned.
    pub deliveries: u32,
}

/// What is kept of a retired message, to answer a retry.
#[derive(Clone, Serialize, Deserialize)]
pub struct UsedKey {
    key: String,
    text: String,
    pub id: MessageId,
    pub outcome: Outcome,
    /// The log has the message's answer after this.
    pub cursor: Seq,
}

/// What became of an earlier message with the same key.
pub enum Earlier {
    Pending(MessageId),
    Retired(UsedKey),
}

/// What an inspection shows of a pending message.
#[derive(Debug)]
pub struct Preview {
    pub id: MessageId,
    pub start: String,
    pub length: usize,
}

impl Preview {
    /// How many messages are shown, and how many bytes of each.
    pub const COUNT: usize = 20;
    const BYTES: usize = 256;
}

impl Inbox {
    pub async fn load(stored: &Stored, history: &History) -> Result<Self> {
        let mut inbox = Self::load_first(stored, usize::MAX).await?;
        if let Some(keys) = history.attachment(KEYS).await? {
            inbox.used_keys = from_json("list of keys", &keys)?;
        }
        Ok(inbox)
    }

    /// Only the oldest `count` messages.
    pub async fn load_first(stored: &Stored, count: usize) -> Result<Self> {
        let mut inbox = Self { deliveries: stored.record.deliveries, ..Self::default() };
        for &number in stored.record.pending.iter().take(count) {
            let Kind::Message(message) = stored.kind_of(number).await? else {
                return Err(Error::Unreadable("message", format!("record {number} is none")).into());
            };
            inbox.push(MessageId(number.get()), message);
        }
        Ok(inbox)
    }

    pub fn previews(&self) -> Arc<[Preview]> {
        let preview = |(id, Message { text, .. }): &(MessageId, Message)| {
            let start = text[..text.floor_char_boundary(Preview::BYTES)].to_owned();
            Preview { id: *id, start, length: text.len() }
        };
        self.pending.iter().take(Preview::COUNT).map(preview).collect()
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending(&self) -> impl Iterator<Item = &(MessageId, Message)> {
        self.pending.iter()
    }

    pub fn oldest(&self) -> Option<&(MessageId, Message)> {
        self.pending.front()
    }

    /// Looks for an earlier try of `letter`.
    pub fn recall(&self, letter: &Letter) -> Result<Option<Earlier>> {
        let Some(key) = &letter.key else { return Ok(None) };
        let pending = self.pending.iter().find(|(_, message)| message.key.as_ref() == Some(key));
        let key = digest(key);
        let (earlier, is_same) = if let Some((id, message)) = pending {
            (Earlier::Pending(*id), message.text == letter.text)
        } else if let Some(used) = self.used_keys.iter().find(|used| used.key == key) {
            (Earlier::Retired(used.clone()), used.text == digest(&letter.text))
        } else {
            return Ok(None);
        };
        if is_same { Ok(Some(earlier)) } else { Err(Error::KeyReused.into()) }
    }

    pub fn check_room(&self, letter: &Letter) -> Result<()> {
        let bytes: usize = self.pending.iter().map(|(_, message)| message.text.len()).sum();
        ApiError::check_limit("the number of pending messages", self.len() + 1, MAX_PENDING)?;
        ApiError::check_limit(
            "the inbox's size in bytes",
            bytes + letter.text.len(),
            MAX_PENDING_BYTES,
        )
    }

    pub fn push(&mut self, id: MessageId, message: Message) {
        self.pending.push_back((id, message));
    }

    /// The keys as they will be once the oldest message has retired, if that changes them.
    pub fn keys_after(&self, outcome: Outcome) -> Option<Bytes> {
        let newest = self.used_key(outcome)?;
        let kept = self.used_keys.iter().skip(usize::from(self.used_keys.len() >= MAX_KEYS));
        Some(to_json(&kept.chain([&newest]).collect::<Vec<_>>()))
    }

    /// Removes the oldest message.
    pub fn retire(&mut self, outcome: Outcome) {
        self.used_keys.extend(self.used_key(outcome));
        self.used_keys.drain(..self.used_keys.len().saturating_sub(MAX_KEYS));
        self.pending.pop_front();
        self.deliveries = 0;
    }

    fn used_key(&self, outcome: Outcome) -> Option<UsedKey> {
        let (id, Message { text, key, cursor }) = self.oldest()?;
        let (key, text) = (digest(key.as_ref()?), digest(text));
        Some(UsedKey { key, text, id: *id, outcome, cursor: *cursor })
    }
}

/// The first 128 bits of a BLAKE3 hash.
fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(key: usize, text: &str) -> Letter {
        Letter { text: text.into(), key: Some(key.to_string()), wait: false }
    }

    #[test]
    fn a_full_inbox_has_room_again_once_a_message_is_retired() {
        for (count, length, limit) in
            [(MAX_PENDING, 1, MAX_PENDING), (64, 1 << 20, MAX_PENDING_BYTES)]
        {
            let (mut inbox, next) = (Inbox::default(), letter(0, &"x".repeat(length)));
            for n in 0..count {
                inbox.check_room(&next).unwrap();
                let message = Message { text: next.text.clone(), key: None, cursor: Seq(0) };
                inbox.push(MessageId(n as u64), message);
            }
            let refusal = inbox.check_room(&next).unwrap_err().message;
            assert!(refusal.ends_with(&format!("limit of {limit}")), "{refusal}");
            inbox.retire(Outcome::Done);
            inbox.check_room(&next).unwrap();
        }
    }

    #[test]
    fn the_last_keys_are_kept_with_their_outcome() {
        let mut inbox = Inbox::default();
        for n in 0..=MAX_KEYS {
            let message = Message { text: "hi".into(), key: Some(n.to_string()), cursor: Seq(0) };
            inbox.push(MessageId(n as u64), message);
            if n == MAX_KEYS {
                assert!(matches!(inbox.recall(&letter(n, "hi")), Ok(Some(Earlier::Pending(_)))));
                let stored = inbox.keys_after(Outcome::Done).unwrap();
                inbox.retire(Outcome::Done);
                assert!(stored == to_json(&inbox.used_keys));
            } else {
                inbox.retire(Outcome::Interrupted);
            }
        }
        assert!(matches!(inbox.recall(&letter(0, "hi")), Ok(None)));
        let Ok(Some(Earlier::Retired(used))) = inbox.recall(&letter(1, "hi")) else { panic!() };
        assert_eq!((used.id, used.outcome), (MessageId(1), Outcome::Interrupted));
        assert!(inbox.recall(&letter(1, "another text")).is_err());
    }
}
