//! `CheckpointService`.

use std::{future::ready, mem, time::Duration};

use agentd_checkpoint::{Checkpoint, VerifyReport};
use agentd_proto::v1::{self, checkpoint_service_server::CheckpointService};
use agentd_types::ApiError;
use futures_util::{StreamExt, stream};
use tokio::time::{MissedTickBehavior, interval};
use tokio_stream::wrappers::{IntervalStream, ReceiverStream};
use tonic::{Request, codegen::BoxStream};

use super::{Access, Api, Reply, inbound, outbound};
use crate::{
    session::{Archive, Command, Restoration, Taken},
    workspace::Placement,
};

const CHANGES_PER_RESPONSE: usize = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[tonic::async_trait]
impl CheckpointService for Api {
    async fn create_checkpoint(
        &self,
        request: Request<v1::CreateCheckpointRequest>,
    ) -> Reply<v1::CreateCheckpointResponse> {
        let request = request.into_inner();
        let label = inbound::name("the label", request.label)?;
        let command = |reply| Command::Checkpoint { label, reply };
        let taken = self.registry.ask(&request.r#ref.parse()?, command).await?;
        Ok(v1::CreateCheckpointResponse { checkpoint: Some(taken.into()) }.into())
    }

    async fn restore_session(
        &self,
        request: Request<v1::RestoreSessionRequest>,
    ) -> Reply<v1::RestoreSessionResponse> {
        let request = request.into_inner();
        let reference = request.r#ref.parse()?;
        let directory = inbound::absolute_path("the workspace", &request.workspace)?;
        let placement = Placement { directory, overwrite: request.overwrite };
        let restoration = Restoration {
            placement,
            take_over: request.take_over,
            checkpoint: inbound::checkpoint(&request.checkpoint)?,
            new_conversation: request.new_conversation,
        };
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        self.registry
            .ask(&reference, |reply| Command::Restore(restoration, variables, reply))
            .await?;
        let session = Some(self.registry.get(&reference).await?.into());
        Ok(v1::RestoreSessionResponse { session }.into())
    }

    async fn list_checkpoints(
        &self,
        request: Request<v1::ListCheckpointsRequest>,
    ) -> Reply<v1::ListCheckpointsResponse> {
        let v1::ListCheckpointsRequest { r#ref, page_size, page_token } = request.into_inner();
        let history = Archive::open(&self.registry, &r#ref.parse()?).await?.history;
        let (all, after) = (history.checkpoints(), inbound::checkpoint(&page_token)?);
        let start = match after {
            Some(after) => {
                history.find(&after).map(|_| all.iter().take_while(|it| it.id != after).count() + 1)
            }
            None => Ok(0),
        };
        let rest = &all[start.map_err(ApiError::from)?..];
        let page = &rest[..rest.len().min(inbound::page_size(page_size))];
        let id = |checkpoint: Option<&Checkpoint>| {
            checkpoint.map(|it| it.id.to_string()).unwrap_or_default()
        };
        Ok(v1::ListCheckpointsResponse {
            checkpoints: page
                .iter()
                .map(|checkpoint| Taken::from(checkpoint.clone()).into())
                .collect(),
            next_page_token: id(page.last().filter(|_| page.len() < rest.len())),
            base: id(history.resume_checkpoint()),
        }
        .into())
    }

    async fn fork_session(
        &self,
        request: Request<v1::ForkSessionRequest>,
    ) -> Reply<v1::ForkSessionResponse> {
        let v1::ForkSessionRequest { r#ref, checkpoint, workspace } = request.into_inner();
        let directory = inbound::absolute_path("the workspace", &workspace)?;
        let wanted = inbound::checkpoint(&checkpoint)?;
        let archive = Archive::open_fresh(&self.registry, &r#ref.parse()?, wanted).await?;
        Ok(v1::ForkSessionResponse { session: Some(archive.fork(wanted, directory).await?.into()) }
            .into())
    }

    async fn diff_checkpoints(
        &self,
        request: Request<v1::DiffCheckpointsRequest>,
    ) -> Reply<BoxStream<v1::DiffCheckpointsResponse>> {
        let v1::DiffCheckpointsRequest { r#ref, from, to } = request.into_inner();
        let archive = Archive::open(&self.registry, &r#ref.parse()?).await?;
        let span = archive.span(inbound::checkpoint(&from)?, inbound::checkpoint(&to)?)?;
        let batches = ReceiverStream::new(archive.diff(span)).ready_chunks(CHANGES_PER_RESPONSE);
        let responses = stream::iter([Vec::new()]).chain(batches).map(move |batch| {
            let changes = batch
                .into_iter()
                .map(|change| change.map(outbound::change))
                .collect::<Result<_, _>>()?;
            let [from, to] = span.map(|id| id.to_string());
            Ok(v1::DiffCheckpointsResponse { from, to, changes })
        });
        Ok(self.presence.during(responses).into())
    }

    async fn export_checkpoint(
        &self,
        request: Request<v1::ExportCheckpointRequest>,
    ) -> Reply<BoxStream<v1::ExportCheckpointResponse>> {
        let access = Access::of(&request);
        let v1::ExportCheckpointRequest { r#ref, checkpoint } = request.into_inner();
        let wanted = inbound::checkpoint(&checkpoint)?;
        let archive = match access {
            Access::Full => Archive::open_fresh(&self.registry, &r#ref.parse()?, wanted).await?,
            // A new checkpoint would pause the session, and push an old one out.
            Access::ReadOnly => Archive::open(&self.registry, &r#ref.parse()?).await?,
        };
        let id = archive.choose(wanted, true)?;
        let responses = ReceiverStream::new(archive.export(id)).map(move |data| {
            Ok(v1::ExportCheckpointResponse { checkpoint: id.to_string(), data: data? })
        });
        Ok(self.presence.during(responses).into())
    }

    async fn verify_session(
        &self,
        request: Request<v1::VerifySessionRequest>,
    ) -> Reply<v1::VerifySessionResponse> {
        let _visit = self.presence.enter();
        let archive = Archive::open(&self.registry, &request.get_ref().r#ref.parse()?).await?;
        let VerifyReport { checkpoints, objects, bytes, .. } = archive.verify().await?;
        Ok(v1::VerifySessionResponse { checkpoints, objects, bytes }.into())
    }

    async fn watch_progress(
        &self,
        request: Request<v1::WatchProgressRequest>,
    ) -> Reply<BoxStream<v1::WatchProgressResponse>> {
        let (reference, host) = (request.get_ref().r#ref.parse()?, self.registry.host().clone());
        let mut ticks = interval(PROGRESS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut was_at_work = false;
        let updates = IntervalStream::new(ticks).filter_map(move |_| {
            let update = host.board.current(&reference).map(|tracked| v1::WatchProgressResponse {
                operation: tracked.operation.to_string(),
                done_bytes: tracked.progress.done(),
                total_bytes: tracked.progress.total(),
            });
            let is_news = mem::replace(&mut was_at_work, update.is_some()) || was_at_work;
            ready(is_news.then(|| Ok(update.unwrap_or_default())))
        });
        Ok(updates.boxed().into())
    }
}
