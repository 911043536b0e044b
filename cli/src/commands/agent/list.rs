//! `agent list` and `agent models`.

use agentd_client::v1::{Agent, ListModelsResponse, Mode};
use serde_json::{Value, json};

use crate::{
    CliError, Globals, local_agents,
    output::{name, present, text},
    route::Daemon,
    stdio,
};

pub const HOW_TO_ADD: &str = "To add one, write .agentd/agents/NAME/agent.md, or put \
    NAME/agent.md in ~/.config/agentd/agents or in the daemon's --agents-dir.";

pub async fn agents(globals: &Globals) -> Result<(), CliError> {
    let local = local_agents::all()?;
    let agents = Daemon::connect(globals).await?.client.list_agents(local).await?;
    if globals.json {
        stdio::print_json(agents.iter().map(agent_json).collect::<Value>()).await
    } else if agents.is_empty() {
        stdio::print(format!("There are no agents. {HOW_TO_ADD}")).await
    } else {
        let header = ["NAME", "MODEL", "DESCRIPTION"].map(String::from);
        stdio::print(text::table([header].into_iter().chain(agents.into_iter().map(row)))).await
    }
}

fn agent_json(agent: &Agent) -> Value {
    json!({
        "name": agent.name,
        "description": present(&agent.description),
        "model": present(&agent.model),
        "mode": (agent.mode() != Mode::Unspecified).then(|| name(agent.mode().as_str_name())),
        "profile": present(&agent.profile),
        "requiresUser": agent.requires_user,
        "revisions": agent.revisions,
        "problem": present(&agent.problem),
    })
}

fn row(agent: Agent) -> [String; 3] {
    match present(&agent.problem) {
        Some(problem) => [agent.name, "-".into(), format!("Cannot be used: {problem}")],
        None => [agent.name, present(&agent.model).unwrap_or("default").into(), agent.description],
    }
}

pub async fn models(globals: &Globals) -> Result<(), CliError> {
    let ListModelsResponse { models, default_model } =
        Daemon::connect(globals).await?.client.list_models().await?;
    let default = present(&default_model);
    if globals.json {
        return stdio::print_json(json!({ "models": models, "defaultModel": default })).await;
    }
    if models.is_empty() {
        let default = default.map_or("the agent's own".into(), text::one_line);
        return stdio::print(format!("Any model is allowed. The default is {default}.")).await;
    }
    let rows = models.into_iter().map(|model| {
        let mark = if model == default_model { "(default)" } else { "" };
        [model, mark.to_owned()]
    });
    stdio::print(text::table(rows)).await
}
