//! Writes to an agent's or a command's stdin, numbering the requests so that no byte is repeated.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    Client, Error, id,
    retry::Repeat,
    v1::{WriteExecInputRequest, WriteInputRequest},
};

const MAX_REQUEST_BYTES: usize = 1 << 20;

/// One writer's way into an agent's or a command's stdin. Dropping it leaves stdin open.
pub struct Input {
    client: Client,
    last: WriteInputRequest,
    exec: Option<String>,
}

impl Client {
    /// Prepares to write to the stdin of a session's agent.
    pub fn input(&self, reference: &str) -> Result<Input, Error> {
        let (r#ref, writer) = (reference.into(), id::random()?);
        let last = WriteInputRequest { r#ref, writer, ..Default::default() };
        Ok(Input { client: self.clone(), last, exec: None })
    }

    /// Prepares to write to the stdin of a command that has a terminal or `open_input`.
    pub fn exec_input(&self, reference: &str, id: &str) -> Result<Input, Error> {
        Ok(Input { exec: Some(id.into()), ..self.input(reference)? })
    }
}

impl Input {
    /// Supplies the variables that the session needs if this input wakes it.
    #[must_use]
    pub fn with_variables(
        mut self,
        variables: BTreeMap<String, String>,
        ambient_variables: BTreeMap<String, String>,
    ) -> Self {
        self.last.variables = variables;
        self.last.ambient_variables = ambient_variables;
        self
    }

    /// Writes bytes of any length. Returns once the daemon has taken them all.
    pub async fn write(&mut self, mut data: Bytes) -> Result<(), Error> {
        while !data.is_empty() {
            self.send(data.split_to(data.len().min(MAX_REQUEST_BYTES)), false).await?;
        }
        Ok(())
    }

    /// Closes stdin.
    pub async fn close(mut self) -> Result<(), Error> {
        self.send(Bytes::new(), true).await
    }

    async fn send(&mut self, data: Bytes, close: bool) -> Result<(), Error> {
        self.last.serial += 1;
        if let Some(id) = self.exec.clone() {
            let WriteInputRequest { r#ref, writer, serial, .. } = self.last.clone();
            let request = WriteExecInputRequest { r#ref, id, data, close, writer, serial };
            let send = |request| async { self.client.execs().write_exec_input(request).await };
            return self.client.call(Repeat::Safely, request, send).await.map(drop);
        }
        let request = WriteInputRequest { data, close, ..self.last.clone() };
        let send = |request| async { self.client.sessions().write_input(request).await };
        self.client.call(Repeat::Safely, request, send).await.map(drop)
    }
}
