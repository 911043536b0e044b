//! Which turns a checkpoint's conversation has had. Undo and the event of a rollback depend on this.

use agentd_types::{CheckpointId, MessageId};
use serde::{Deserialize, Serialize};

/// How many message ids a checkpoint keeps. Every manifest repeats them for each checkpoint.
const MAX_MESSAGES: usize = 256;

/// The turns that led to a checkpoint. It is stored, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns {
    /// The ids of the conversation's newest messages, oldest first.
    messages: Vec<MessageId>,
    last: Option<LastTurn>,
    /// The undo that led here, unless a turn has followed it. Taking it back redoes its turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_undo: Option<LastTurn>,
}

/// The newest turn of a conversation, or the undo of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastTurn {
    /// The checkpoint that the turn started from.
    pub before: CheckpointId,
    /// The checkpoint that ended the turn. That one is stored with None, as it has no id yet.
    pub after: Option<CheckpointId>,
    /// The start of its message. It is empty for a turn that a client began on the agent's stdin.
    pub text: String,
}

impl Turns {
    pub fn last(&self) -> Option<&LastTurn> {
        self.last.as_ref()
    }

    pub fn last_undo(&self) -> Option<&LastTurn> {
        self.last_undo.as_ref()
    }

    pub fn set_last_undo(&mut self, undo: LastTurn) {
        self.last_undo = Some(undo);
    }

    /// Notes that these turns were read from the checkpoint `id`.
    pub(crate) fn set_source(&mut self, id: CheckpointId) {
        for last in self.last.iter_mut().chain(&mut self.last_undo) {
            last.after.get_or_insert(id);
        }
    }

    /// Adds a turn, which handled these messages.
    pub fn push(&mut self, turn: LastTurn, messages: impl IntoIterator<Item = MessageId>) {
        self.last = Some(turn);
        self.last_undo = None;
        self.messages.extend(messages);
        self.messages.drain(..self.messages.len().saturating_sub(MAX_MESSAGES));
    }

    /// The messages that this conversation has had and `other` has not.
    pub fn missing_from(&self, other: &Self) -> Vec<MessageId> {
        // A full list has forgotten its oldest ids, and probably has had those that are older.
        let oldest_known = other.messages.first().filter(|_| other.messages.len() == MAX_MESSAGES);
        let is_missing =
            |id: &&MessageId| Some(*id) >= oldest_known && !other.messages.contains(id);
        self.messages.iter().filter(is_missing).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_turn_is_missing_however_long_the_conversation_is() {
        let turn = LastTurn { before: CheckpointId([0; 6]), after: None, text: String::new() };
        let mut after = Turns::default();
        for id in (0..2 * MAX_MESSAGES as u64).map(MessageId) {
            let before = after.clone();
            after.push(turn.clone(), [id]);
            assert_eq!(after.missing_from(&before), [id]);
            assert_eq!(before.missing_from(&after), []);
        }
    }
}
