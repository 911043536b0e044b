//! Writes to the stdin of an agent or a command. The requests are numbered, so that a retry repeats
//! no byte.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    Error,
    connection::{Connection, Retry},
    id,
    v1::{WriteExecInputRequest, WriteInputRequest},
};

const MAX_REQUEST_BYTES: usize = 1 << 20;

/// A writer to the stdin of an agent or a command. Dropping it leaves stdin open.
pub struct Input {
    connection: Connection,
    /// The fields that all requests share, and the serial number of the last one.
    template: WriteInputRequest,
    /// The command to write to, or `None` for the agent.
    exec_id: Option<String>,
}

impl Input {
    pub(crate) fn new(
        connection: Connection,
        reference: &str,
        exec_id: Option<String>,
    ) -> Result<Self, Error> {
        let template = WriteInputRequest {
            r#ref: reference.into(),
            writer: id::random()?,
            ..Default::default()
        };
        Ok(Self { connection, template, exec_id })
    }

    /// Supplies the variables that the session needs if this input wakes it.
    #[must_use]
    pub fn with_variables(
        mut self,
        variables: BTreeMap<String, String>,
        ambient_variables: BTreeMap<String, String>,
    ) -> Self {
        self.template.variables = variables;
        self.template.ambient_variables = ambient_variables;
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
        self.template.serial += 1;
        if let Some(id) = self.exec_id.clone() {
            let WriteInputRequest { r#ref, writer, serial, .. } = self.template.clone();
            let request = WriteExecInputRequest { r#ref, id, data, close, writer, serial };
            let send = |request| async { self.connection.execs().write_exec_input(request).await };
            return self.connection.call(Retry::Idempotent, request, send).await.map(drop);
        }
        let request = WriteInputRequest { data, close, ..self.template.clone() };
        let send = |request| async { self.connection.sessions().write_input(request).await };
        self.connection.call(Retry::Idempotent, request, send).await.map(drop)
    }
}
