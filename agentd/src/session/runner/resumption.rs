//! What an agent is told when it is given a message whose turn was cut off.

use agentd_types::Prompt;

const GO_ON: &str = "[agentd] Your sandbox was restarted in the middle of this turn. One more step \
    may have run, in whole or in part, after the last result that you can see, so check before you \
    repeat it. Any background processes have ended. Go on with the task.";
const START_OVER: &str = "[agentd] An earlier attempt at this message was cut off when your sandbox \
    was restarted. The files may hold a part of its work, so check before you repeat a step.";

/// How a message's turn begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Resumption {
    /// Nothing is left of any earlier attempt.
    None,
    /// The conversation has lost an earlier attempt, but the files may have its work.
    StartOver,
    /// The conversation has the message and some of its steps.
    GoOn,
}

impl Resumption {
    /// What the agent is given in place of `message`.
    pub fn prompt(self, message: &Prompt) -> Prompt {
        match self {
            Self::None => message.clone(),
            Self::StartOver => Prompt {
                text: format!("{}\n\n{START_OVER}", message.text),
                images: message.images.clone(),
            },
            Self::GoOn => GO_ON.into(),
        }
    }

    /// What the user is told.
    pub fn notice(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::StartOver => {
                Some("the turn starts over, on files that may hold a part of its work")
            }
            Self::GoOn => Some("the turn goes on from its last saved step"),
        }
    }
}
