//! Joins this process's stdin, stdout, stderr, Ctrl-C and exit status to a session's agent.

use std::{process::ExitCode, time::Duration};

use agentd_client::{
    Client, Error, Input,
    v1::{AttachRequest, CreateSessionRequest, Mode, Session, State},
};
use nix::sys::signal::Signal::SIGINT;
use tokio::{sync::Notify, time::sleep};

use crate::{
    CliError,
    ctrl_c::CtrlC,
    exit::{self, BROKEN_PIPE},
    output::transcript::Transcript,
    route::{Daemon, Events},
    stdio::{self, Reader},
    terminal::{self, AgentTerminal, Ending},
};

/// How long an agent that takes no more input is given to turn out to have ended.
const ENDING_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Foreground<'a> {
    pub daemon: &'a Daemon,
    pub session: &'a Session,
    pub request: &'a CreateSessionRequest,
}

impl Foreground<'_> {
    /// Passes input and output until the agent ends, even if stdin is still open then.
    pub async fn relay(&self) -> Result<ExitCode, CliError> {
        let task_retired = Notify::new();
        let takes_input = self.request.open_input || self.session.mode() == Mode::Rpc;
        tokio::select! {
            ending = self.relay_output(&task_retired) => ending,
            Err(refusal) = self.relay_input(&task_retired), if takes_input => Err(refusal),
        }
    }

    /// Joins the agent's terminal until the agent ends or the user leaves.
    pub async fn on_terminal(&self) -> Result<ExitCode, CliError> {
        let mut remote =
            AgentTerminal::new(&self.daemon.client, &self.session.r#ref, self.attach());
        match terminal::relay(&mut remote, self.input()?, None).await? {
            Ending::Ended => remote.transcript.exit_code().map(exit::like),
            Ending::Left(status) => remote.say_how_to_join().await.map(|()| status),
        }
    }

    /// Ctrl-C signals the agent, and then stops the session.
    pub async fn forward_ctrl_c(
        &self,
        ctrl_c: CtrlC,
        pressed_already: bool,
    ) -> Result<ExitCode, CliError> {
        let reference = &self.session.r#ref;
        let signal = async { self.holder().await.signal_session(reference, SIGINT as i32).await };
        let stop = async {
            Ok(self.holder().await.stop_session(reference).await?.exit_code.map(exit::like))
        };
        ctrl_c.escalate(pressed_already, signal, stop).await
    }

    /// Unlike the client that takes input, this one starts no container.
    async fn holder(&self) -> Client {
        self.daemon.holder(&self.session.r#ref).await.client
    }

    fn attach(&self) -> Events {
        let r#ref = self.session.r#ref.clone();
        self.daemon.attach(AttachRequest { r#ref, after: 0, follow: true, owner: true })
    }

    fn input(&self) -> Result<Input, Error> {
        let (mut variables, ambient) = self.daemon.wake_variables(self.session);
        variables.extend(self.request.variables.clone());
        Ok(self.daemon.client.input(&self.session.r#ref)?.with_variables(variables, ambient))
    }

    async fn relay_output(&self, task_retired: &Notify) -> Result<ExitCode, CliError> {
        let mut attachment = self.attach();
        let mut transcript = Transcript::default();
        while let Some(events) = attachment.next().await? {
            if stdio::write(transcript.take(events)).await? == Reader::Gone {
                return Ok(BROKEN_PIPE.into());
            }
            if transcript.first_message_retired() {
                task_retired.notify_one();
            }
        }
        transcript.exit_code().map(exit::like)
    }

    async fn relay_input(&self, task_retired: &Notify) -> Result<(), CliError> {
        let mut input = self.input()?;
        loop {
            match stdio::read().await {
                Ok(Some(data)) => {
                    if let Err(error) = input.write(data).await {
                        return self.input_refused(error.into()).await;
                    }
                }
                Ok(None) => break,
                // `nohup` leaves such a stdin. The agent must still see its input end.
                Err(refusal) => break stdio::notice(refusal).await?,
            }
        }
        if self.request.task.is_some() {
            // An agent quits at the end of its input, and would leave the task undone.
            task_retired.notified().await;
        }
        match input.close().await {
            Ok(()) => Ok(()),
            Err(error) => self.input_refused(error.into()).await,
        }
    }

    /// Input that an ended agent did not take is no failure. Input that could not wake it is.
    async fn input_refused(&self, refusal: CliError) -> Result<(), CliError> {
        sleep(ENDING_TIMEOUT).await;
        match self.holder().await.get_session(&self.session.r#ref).await.map(|it| it.state()) {
            Ok(State::Exited | State::Failed) | Err(_) => Ok(()),
            Ok(State::Hibernated) => Err(refusal),
            Ok(_) => stdio::notice(refusal).await,
        }
    }
}
