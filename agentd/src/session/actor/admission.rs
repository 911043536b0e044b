//! Which commands a running session refuses.

use agentd_types::Result;

use crate::session::{
    error::{SessionError, check_interactive},
    handle::Command,
    lifecycle::check_is_retry,
    owned::OwnedSession,
    state::StateMachine,
};

/// Refuses a command that this session cannot take, or cannot take now.
pub fn check_command(
    command: &Command,
    session: &OwnedSession,
    machine: &StateMachine,
) -> Result<()> {
    let spec = session.spec();
    let reference = session.reference();
    if let Command::SendMessage { .. } | Command::Hibernate { .. } | Command::Restore { .. } =
        command
    {
        check_interactive(spec.mode)?;
    }
    match command {
        Command::Checkpoint { .. } | Command::Hibernate { .. } | Command::Restore { .. }
            if spec.no_session =>
        {
            Err(SessionError::NotStored.into())
        }
        Command::Create { request, .. } => {
            check_is_retry(reference, &session.summary(), spec, request)
        }
        Command::Fork { .. } => Err(SessionError::Exists(reference.clone()).into()),
        Command::Hibernate { force: false, .. } => check_not_busy(machine),
        _ => Ok(()),
    }
}

pub fn check_not_busy(machine: &StateMachine) -> Result<()> {
    match machine.busy_reason() {
        Some(reason) => Err(SessionError::Busy(reason).into()),
        None => Ok(()),
    }
}
