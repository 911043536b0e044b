//! `CheckpointService`.

use agentd_proto::v1::{self, checkpoint_service_server::CheckpointService};
use tonic::Request;

use super::{Api, Reply, inbound};
use crate::{
    session::{Command, Restoration},
    workspace::Placement,
};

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
        let restoration = Restoration { placement, take_over: request.take_over };
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        self.registry
            .ask(&reference, |reply| Command::Restore(restoration, variables, reply))
            .await?;
        let session = Some(self.registry.get(&reference).await?.into());
        Ok(v1::RestoreSessionResponse { session }.into())
    }
}
