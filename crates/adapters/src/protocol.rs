//! Chooses the adapter for a process, from its profile's protocol and its mode.

use std::{path::Path, sync::Arc};

use agentd_types::{Mode, ResumeState};

use crate::{
    adapter::Adapter,
    output_only::OutputOnlyAdapter,
    plain::PlainAdapter,
    rules::{RuleAdapter, RuleSet},
    start::Start,
};

/// The protocol that a profile's agent speaks.
#[derive(Debug)]
pub enum Protocol {
    /// The program speaks no protocol.
    Plain,
    /// The profile describes the protocol in the rule language.
    Rules(Arc<RuleSet>),
}

impl Protocol {
    pub fn has_turns(&self) -> bool {
        !matches!(self, Self::Plain)
    }

    pub fn adapter(
        &self,
        mode: Mode,
        start: Start,
        resume_state: ResumeState,
        home: &Path,
    ) -> Box<dyn Adapter> {
        match (self, mode) {
            (Self::Plain, _) => Box::new(PlainAdapter::for_command(resume_state)),
            (Self::Rules(_), Mode::Print) => Box::new(PlainAdapter::for_single_turn(resume_state)),
            (Self::Rules(rules), Mode::Json) => {
                let rules = Arc::new(rules.for_output_only());
                Box::new(OutputOnlyAdapter::new(RuleAdapter::new(rules, start, resume_state, home)))
            }
            (Self::Rules(rules), Mode::Rpc) => {
                Box::new(RuleAdapter::new(rules.clone(), start, resume_state, home))
            }
        }
    }
}
