//! The approvals that an agent is waiting for, and the limits on them.

use std::mem;

/// The most approvals that can be open at once.
const MAX_APPROVALS: usize = 256;
/// The largest size of one approval's id together with the line that cancels it.
const MAX_APPROVAL_BYTES: usize = 64 * 1024;
/// The most text in all open approvals. One gRPC message describes a session with all of them.
const MAX_TOTAL_TEXT_BYTES: usize = 8 * 1024 * 1024;

pub struct OpenApproval {
    pub id: String,
    /// The line that denies or cancels the approval.
    pub cancel_line: String,
    /// The line that allows it, if the profile has one.
    pub allow_line: Option<String>,
    /// The size of its id, title and detail, which clients are shown.
    pub text_bytes: usize,
}

/// The open approvals, oldest first.
#[derive(Default)]
pub struct OpenApprovals {
    open: Vec<OpenApproval>,
}

impl OpenApprovals {
    pub fn get(&self, id: &str) -> Option<&OpenApproval> {
        self.open.iter().find(|approval| approval.id == id)
    }

    /// Adds `approval`, or gives it back if that would pass a limit.
    pub fn try_add(&mut self, approval: OpenApproval) -> Result<(), OpenApproval> {
        let open_text_bytes: usize = self.open.iter().map(|open| open.text_bytes).sum();
        if self.open.len() >= MAX_APPROVALS
            || approval.id.len() + approval.cancel_line.len() > MAX_APPROVAL_BYTES
            || open_text_bytes + approval.text_bytes > MAX_TOTAL_TEXT_BYTES
        {
            return Err(approval);
        }
        self.open.push(approval);
        Ok(())
    }

    pub fn remove(&mut self, id: &str) -> Option<OpenApproval> {
        let index = self.open.iter().position(|approval| approval.id == id)?;
        Some(self.open.remove(index))
    }

    pub fn remove_all(&mut self) -> Vec<OpenApproval> {
        mem::take(&mut self.open)
    }
}
