//! `ExecService`, which runs commands beside a session's agent, and forwards its ports.

mod convert;
mod forward_port;

use std::{sync::Arc, time::SystemTime};

use agentd_proto::v1::{self, exec_service_server::ExecService};
use agentd_transport::Access;
use agentd_types::{ApiError, ErrorCode};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tonic::{Request, Status, Streaming, codegen::BoxStream};

use super::{Api, from_proto, service::RpcResult};
use crate::{
    exec::{Exec, ReadMode, ports},
    session::{operations, query},
};

#[tonic::async_trait]
impl ExecService for Api {
    async fn start_exec(
        &self,
        request: Request<v1::StartExecRequest>,
    ) -> RpcResult<BoxStream<v1::StartExecResponse>> {
        let reference = request.get_ref().r#ref.parse()?;
        let age = request.get_ref().since_first_try;
        let age =
            age.map(|age| from_proto::duration("the time since the first try", age)).transpose()?;
        let first_try = age.map(|age| SystemTime::now() - age);
        let (spec, variables) = convert::exec_spec(request.into_inner())?;
        let exec =
            operations::start_exec(self.registry(), &reference, spec, variables, first_try).await?;
        // The caller of a service gets only the `started` event.
        let max_events = if exec.spec().background { 1 } else { usize::MAX };
        let responses = events(&exec, 0, ReadMode::Owner).take(max_events);
        let responses = responses.map_ok(|event| v1::StartExecResponse { event: Some(event) });
        Ok(self.clients().during(responses).into())
    }

    async fn attach_exec(
        &self,
        request: Request<v1::AttachExecRequest>,
    ) -> RpcResult<BoxStream<v1::AttachExecResponse>> {
        let may_own = Access::of(&request) == Access::Full;
        let v1::AttachExecRequest { r#ref, id, offset, follow, owner } = request.into_inner();
        let mode = match (follow, owner && may_own) {
            (false, _) => ReadMode::Once,
            (true, false) => ReadMode::Observer,
            (true, true) => ReadMode::Owner,
        };
        let responses =
            events(&query::find_exec(self.registry(), &r#ref.parse()?, &id).await?, offset, mode);
        let responses = responses.map_ok(|event| v1::AttachExecResponse { event: Some(event) });
        Ok(self.clients().during(responses).into())
    }

    async fn write_exec_input(
        &self,
        request: Request<v1::WriteExecInputRequest>,
    ) -> RpcResult<v1::WriteExecInputResponse> {
        let v1::WriteExecInputRequest { r#ref, id, data, close, writer, serial } =
            request.into_inner();
        from_proto::check_message("the input", data.len())?;
        let serial = from_proto::name("the writer", writer)?.map(|writer| (writer, serial));
        query::find_exec(self.registry(), &r#ref.parse()?, &id)
            .await?
            .write(data, close, serial)
            .await?;
        Ok(v1::WriteExecInputResponse {}.into())
    }

    async fn resize_exec(
        &self,
        request: Request<v1::ResizeExecRequest>,
    ) -> RpcResult<v1::ResizeExecResponse> {
        let v1::ResizeExecRequest { r#ref, id, size } = request.into_inner();
        let size = from_proto::terminal_size(size.unwrap_or_default())?;
        query::find_exec(self.registry(), &r#ref.parse()?, &id).await?.resize(size)?;
        Ok(v1::ResizeExecResponse {}.into())
    }

    async fn signal_exec(
        &self,
        request: Request<v1::SignalExecRequest>,
    ) -> RpcResult<v1::SignalExecResponse> {
        let v1::SignalExecRequest { r#ref, id, signal } = request.into_inner();
        let signal = from_proto::signal(signal)?;
        query::find_exec(self.registry(), &r#ref.parse()?, &id).await?.signal(signal).await?;
        Ok(v1::SignalExecResponse {}.into())
    }

    async fn stop_exec(
        &self,
        request: Request<v1::StopExecRequest>,
    ) -> RpcResult<v1::StopExecResponse> {
        let v1::StopExecRequest { r#ref, id } = request.into_inner();
        let stopped = operations::stop_exec(self.registry(), &r#ref.parse()?, id).await?;
        Ok(v1::StopExecResponse { exec: Some(stopped.into()) }.into())
    }

    async fn list_execs(
        &self,
        request: Request<v1::ListExecsRequest>,
    ) -> RpcResult<v1::ListExecsResponse> {
        let execs = query::list_execs(self.registry(), &request.get_ref().r#ref.parse()?).await?;
        Ok(v1::ListExecsResponse { execs: execs.into_iter().map(Into::into).collect() }.into())
    }

    async fn list_ports(
        &self,
        request: Request<v1::ListPortsRequest>,
    ) -> RpcResult<v1::ListPortsResponse> {
        let ports = match query::sandbox_if_here(self.registry(), &request.get_ref().r#ref.parse()?)
            .await?
        {
            Some(handle) => ports::list(handle.sandbox()).await?,
            None => Vec::new(),
        };
        Ok(v1::ListPortsResponse { ports: ports.into_iter().map(Into::into).collect() }.into())
    }

    async fn forward_port(
        &self,
        request: Request<Streaming<v1::ForwardPortRequest>>,
    ) -> RpcResult<BoxStream<v1::ForwardPortResponse>> {
        let responses = forward_port::open(self.registry(), request.into_inner()).await?;
        Ok(self.clients().during(responses).into())
    }
}

/// Streams the `started` event, and then the output that follows `offset`.
fn events(
    exec: &Arc<Exec>,
    offset: u64,
    mode: ReadMode,
) -> impl Stream<Item = Result<v1::ExecEvent, Status>> + use<> {
    let reader = exec.read(offset, mode);
    let kind = Some(v1::exec_event::Kind::Started(exec.info().into()));
    let started = v1::ExecEvent { offset: reader.cursor(), kind };
    stream::iter([Ok(started)]).chain(stream::try_unfold(reader, |mut reader| async {
        let chunk = reader.next().await.map_err(|error| {
            let message = format!("cannot read the command's output back: {error}");
            ApiError::new(ErrorCode::Internal, message, "Check the disk of the state directory.")
        })?;
        let offset = reader.cursor();
        Ok(chunk.map(|chunk| (v1::ExecEvent { offset, kind: Some(chunk.into()) }, reader)))
    }))
}
