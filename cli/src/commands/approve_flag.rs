//! The values of `--approve`.

use agentd_client::v1::ApprovalRule;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ApproveFlag {
    /// Each tool call waits for an answer
    Ask,
    /// They run without asking
    Auto,
    /// They are all denied
    Never,
}

impl From<ApproveFlag> for ApprovalRule {
    fn from(flag: ApproveFlag) -> Self {
        match flag {
            ApproveFlag::Ask => Self::Ask,
            ApproveFlag::Auto => Self::Auto,
            ApproveFlag::Never => Self::Never,
        }
    }
}
