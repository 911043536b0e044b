//! The calls of `AgentService`.

use crate::{Client, Error, retry::Repeat, v1};

impl Client {
    /// Lists `local_agents` and then the daemon's agents, each name once.
    pub async fn list_agents(
        &self,
        local_agents: Vec<v1::LocalAgent>,
    ) -> Result<Vec<v1::Agent>, Error> {
        let send = |request| async { self.agents().list_agents(request).await };
        Ok(self.call(Repeat::Safely, v1::ListAgentsRequest { local_agents }, send).await?.agents)
    }

    /// Describes one of the daemon's agents.
    pub async fn get_agent(&self, name: &str) -> Result<v1::Agent, Error> {
        let send = |request| async { self.agents().get_agent(request).await };
        self.required(
            self.call(Repeat::Safely, v1::GetAgentRequest { name: name.into() }, send).await?.agent,
        )
    }

    /// Lists the models that the daemon allows.
    pub async fn list_models(&self) -> Result<v1::ListModelsResponse, Error> {
        let send = |request| async move { self.agents().list_models(request).await };
        self.call(Repeat::Safely, v1::ListModelsRequest {}, send).await
    }
}
