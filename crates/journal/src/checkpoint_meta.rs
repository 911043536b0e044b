//! What a checkpoint stores beside its files.

use std::{path::PathBuf, time::SystemTime};

use agentd_checkpoint::Checkpoint;
use agentd_types::{Result, ResumeState, UnknownFields};
use serde::{Deserialize, Serialize};

use crate::{Turns, from_json};

/// What a wake needs to know about a checkpoint. It is stored, so a new field needs a default.
#[derive(Debug, Serialize, Deserialize)]
pub struct CheckpointMeta {
    #[serde(rename = "captures")]
    pub resume_state: ResumeState,
    /// Where the workspace was when the checkpoint was taken.
    pub workspace: PathBuf,
    /// Where the private home was.
    pub home: PathBuf,
    /// A file that last changed before this time is the same as in the checkpoint.
    ///
    /// This is None if the session's processes went on running afterwards, because they can write
    /// through a memory map without changing a file's times.
    #[serde(rename = "begun_at")]
    pub unchanged_before: Option<SystemTime>,
    /// A wake from this checkpoint starts a new conversation.
    #[serde(rename = "starts_anew")]
    pub new_conversation: bool,
    #[serde(default)]
    pub turns: Turns,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl CheckpointMeta {
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let mut meta: Self = from_json("note", &checkpoint.metadata)?;
        meta.turns.set_source(checkpoint.id);
        Ok(meta)
    }

    /// Makes a wake from the checkpoint start a new conversation.
    pub fn forget_conversation(&mut self) {
        self.new_conversation = true;
        self.resume_state.clear();
        self.turns = Turns::default();
    }
}
