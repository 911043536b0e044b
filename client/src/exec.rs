//! The calls of `ExecService` that have one reply.

use crate::{Client, Error, retry::Repeat, v1};

impl Client {
    /// Lists the commands that run or have lately ended, oldest first.
    pub async fn list_execs(&self, reference: &str) -> Result<Vec<v1::Exec>, Error> {
        let request = v1::ListExecsRequest { r#ref: reference.into() };
        let send = |request| async { self.execs().list_execs(request).await };
        Ok(self.call(Repeat::Safely, request, send).await?.execs)
    }

    /// Changes the size of a command's terminal.
    pub async fn resize_exec(
        &self,
        reference: &str,
        id: &str,
        size: v1::TerminalSize,
    ) -> Result<(), Error> {
        let request =
            v1::ResizeExecRequest { r#ref: reference.into(), id: id.into(), size: Some(size) };
        let send = |request| async { self.execs().resize_exec(request).await };
        self.call(Repeat::Safely, request, send).await.map(drop)
    }

    /// Sends a Linux signal to a command's process group, at most once.
    pub async fn signal_exec(&self, reference: &str, id: &str, signal: i32) -> Result<(), Error> {
        let request = v1::SignalExecRequest { r#ref: reference.into(), id: id.into(), signal };
        let send = |request| async { self.execs().signal_exec(request).await };
        self.call(Repeat::IfUndone, request, send).await.map(drop)
    }

    /// Ends a command and all that it started. A service is not started again.
    pub async fn stop_exec(&self, reference: &str, id: &str) -> Result<v1::Exec, Error> {
        let request = v1::StopExecRequest { r#ref: reference.into(), id: id.into() };
        let send = |request| async { self.execs().stop_exec(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.exec)
    }

    /// Lists the TCP ports on which a session's processes listen, lowest first.
    pub async fn list_ports(&self, reference: &str) -> Result<Vec<v1::Port>, Error> {
        let request = v1::ListPortsRequest { r#ref: reference.into() };
        let send = |request| async { self.execs().list_ports(request).await };
        Ok(self.call(Repeat::Safely, request, send).await?.ports)
    }
}
