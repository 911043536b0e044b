//! `ExecService`.

mod convert;
mod tunnel;

use std::{sync::Arc, time::SystemTime};

use agentd_proto::v1::{self, exec_service_server::ExecService};
use agentd_types::{ApiError, ErrorCode};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tonic::{Request, Status, Streaming, codegen::BoxStream};

use super::{Access, Api, Reply, inbound};
use crate::exec::{Exec, ReadMode, ports};

#[tonic::async_trait]
impl ExecService for Api {
    async fn start_exec(
        &self,
        request: Request<v1::StartExecRequest>,
    ) -> Reply<BoxStream<v1::StartExecResponse>> {
        let reference = request.get_ref().r#ref.parse()?;
        let age = request.get_ref().since_first_try;
        let age =
            age.map(|age| inbound::duration("the time since the first try", age)).transpose()?;
        let first_try = age.map(|age| SystemTime::now() - age);
        let (order, variables) = convert::order(request.into_inner())?;
        let exec = self.registry.start_exec(&reference, order, variables, first_try).await?;
        let most = if exec.spec().background { 1 } else { usize::MAX };
        let responses = events(&exec, 0, ReadMode::Owner).take(most);
        let responses = responses.map_ok(|event| v1::StartExecResponse { event: Some(event) });
        Ok(self.presence.during(responses).into())
    }

    async fn attach_exec(
        &self,
        request: Request<v1::AttachExecRequest>,
    ) -> Reply<BoxStream<v1::AttachExecResponse>> {
        let may_own = Access::of(&request) == Access::Full;
        let v1::AttachExecRequest { r#ref, id, offset, follow, owner } = request.into_inner();
        let reading = match (follow, owner && may_own) {
            (false, _) => ReadMode::Once,
            (true, false) => ReadMode::Observer,
            (true, true) => ReadMode::Owner,
        };
        let responses = events(&self.registry.exec(&r#ref.parse()?, &id).await?, offset, reading);
        let responses = responses.map_ok(|event| v1::AttachExecResponse { event: Some(event) });
        Ok(self.presence.during(responses).into())
    }

    async fn write_exec_input(
        &self,
        request: Request<v1::WriteExecInputRequest>,
    ) -> Reply<v1::WriteExecInputResponse> {
        let v1::WriteExecInputRequest { r#ref, id, data, close, writer, serial } =
            request.into_inner();
        inbound::check_message("the input", data.len())?;
        let serial = inbound::name("the writer", writer)?.map(|writer| (writer, serial));
        self.registry.exec(&r#ref.parse()?, &id).await?.write(data, close, serial).await?;
        Ok(v1::WriteExecInputResponse {}.into())
    }

    async fn resize_exec(
        &self,
        request: Request<v1::ResizeExecRequest>,
    ) -> Reply<v1::ResizeExecResponse> {
        let v1::ResizeExecRequest { r#ref, id, size } = request.into_inner();
        let size = inbound::terminal_size(size.unwrap_or_default())?;
        self.registry.exec(&r#ref.parse()?, &id).await?.resize(size)?;
        Ok(v1::ResizeExecResponse {}.into())
    }

    async fn signal_exec(
        &self,
        request: Request<v1::SignalExecRequest>,
    ) -> Reply<v1::SignalExecResponse> {
        let v1::SignalExecRequest { r#ref, id, signal } = request.into_inner();
        let signal = inbound::signal(signal)?;
        self.registry.exec(&r#ref.parse()?, &id).await?.signal(signal).await?;
        Ok(v1::SignalExecResponse {}.into())
    }

    async fn stop_exec(
        &self,
        request: Request<v1::StopExecRequest>,
    ) -> Reply<v1::StopExecResponse> {
        let v1::StopExecRequest { r#ref, id } = request.into_inner();
        let stopped = self.registry.stop_exec(&r#ref.parse()?, &id).await?;
        Ok(v1::StopExecResponse { exec: Some(stopped.into()) }.into())
    }

    async fn list_execs(
        &self,
        request: Request<v1::ListExecsRequest>,
    ) -> Reply<v1::ListExecsResponse> {
        let execs = self.registry.execs(&request.get_ref().r#ref.parse()?).await?;
        Ok(v1::ListExecsResponse { execs: execs.into_iter().map(Into::into).collect() }.into())
    }

    async fn list_ports(
        &self,
        request: Request<v1::ListPortsRequest>,
    ) -> Reply<v1::ListPortsResponse> {
        let ports = match self.registry.live_here(&request.get_ref().r#ref.parse()?).await? {
            Some(live) => ports::list(&live.sandbox).await?,
            None => Vec::new(),
        };
        Ok(v1::ListPortsResponse { ports: ports.into_iter().map(Into::into).collect() }.into())
    }

    async fn forward_port(
        &self,
        request: Request<Streaming<v1::ForwardPortRequest>>,
    ) -> Reply<BoxStream<v1::ForwardPortResponse>> {
        let responses = tunnel::open(&self.registry, request.into_inner()).await?;
        Ok(self.presence.during(responses).into())
    }
}

/// `started`, then the output after `offset`.
fn events(
    exec: &Arc<Exec>,
    offset: u64,
    reading: ReadMode,
) -> impl Stream<Item = Result<v1::ExecEvent, Status>> + use<> {
    let reader = exec.read(offset, reading);
    let kind = Some(v1::exec_event::Kind::Started(exec.info().into()));
    let started = v1::ExecEvent { offset: reader.cursor(), kind };
    stream::iter([Ok(started)]).chain(stream::try_unfold(reader, |mut reader| async {
        let piece = reader.next().await.map_err(|error| {
            let message = format!("cannot read the command's output back: {error}");
            ApiError::new(ErrorCode::Internal, message, "Check the disk of the state directory.")
        })?;
        let offset = reader.cursor();
        Ok(piece.map(|piece| (v1::ExecEvent { offset, kind: Some(piece.into()) }, reader)))
    }))
}
