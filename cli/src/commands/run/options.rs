//! The options that a profile turns into its agent's arguments.

use std::collections::BTreeMap;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Agent options")]
pub struct AgentOptions {
    /// The model's provider
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How much the model thinks
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    /// The only tools to offer, separated by commas
    #[arg(long, value_name = "NAMES")]
    tools: Option<String>,
    /// Tools not to offer, separated by commas
    #[arg(long, value_name = "NAMES")]
    exclude_tools: Option<String>,
    /// Offer no tools
    #[arg(long)]
    no_tools: bool,
    /// Pass --prime to an agent of the helix profile
    #[arg(long)]
    prime: bool,
    /// Replace the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// Add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
}

impl AgentOptions {
    /// The options that were given. A switch has an empty value.
    pub fn by_name(&self) -> BTreeMap<String, String> {
        let options = [
            ("provider", self.provider.as_deref()),
            ("model", self.model.as_deref()),
            ("thinking", self.thinking.as_deref()),
            ("tools", self.tools.as_deref()),
            ("exclude-tools", self.exclude_tools.as_deref()),
            ("no-tools", self.no_tools.then_some("")),
            ("prime", self.prime.then_some("")),
            ("system-prompt", self.system_prompt.as_deref()),
            ("append-system-prompt", self.append_system_prompt.as_deref()),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
    }
}
