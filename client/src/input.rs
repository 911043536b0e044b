//! Writes to an agent's stdin, numbering the requests so that a retry repeats no byte.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{Client, Error, id, retry::Repeat, v1::WriteInputRequest};

const MAX_REQUEST_BYTES: usize = 1 << 20;

/// One writer's way into an agent's stdin. Dropping it leaves stdin open.
pub struct Input {
    client: Client,
    last: WriteInputRequest,
}

impl Client {
    /// Prepares to write to the stdin of a session's agent.
    pub fn input(&self, reference: &str) -> Result<Input, Error> {
        let (r#ref, writer) = (reference.into(), id::random()?);
        let last = WriteInputRequest { r#ref, writer, ..Default::default() };
        Ok(Input { client: self.clone(), last })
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

    /// Closes the agent's stdin.
    pub async fn close(mut self) -> Result<(), Error> {
        self.send(Bytes::new(), true).await
    }

    async fn send(&mut self, data: Bytes, close: bool) -> Result<(), Error> {
        self.last.serial += 1;
        let request = WriteInputRequest { data, close, ..self.last.clone() };
        let send = |request| async { self.client.sessions().write_input(request).await };
        self.client.call(Repeat::Safely, request, send).await.map(drop)
    }
}
