//! An `agent.md`: front matter in YAML, then a prompt.

use agentd_types::{ApiError, Mode, Options, Result, text::clean};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub name: Option<String>,
    pub description: Option<String>,
    pub model: Option<String>,
    tools: Option<Tools>,
    pub mode: Option<Mode>,
    pub profile: Option<String>,
    #[serde(alias = "require-user", alias = "requireUser")]
    pub require_user: bool,
    #[serde(skip)]
    prompt: String,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "`tools` is a list of names, or names with commas between them")]
enum Tools {
    List(Vec<String>),
    Text(String),
}

impl Definition {
    pub fn of_prompt(prompt: String) -> Self {
        Self { prompt, ..Self::default() }
    }

    /// `name` stands in for a missing one, and says in an error which file is meant.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            let message = format!("the front matter of the agent {name:?} is wrong: {cause}");
            ApiError::invalid(
                message,
                "Correct its agent.md; docs/guides/definitions.md has the format.",
            )
        };
        let text = clean(text);
        let lines: Vec<_> = text.lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let start = lines.iter().take_while(|line| line.trim().is_empty()).count();
        let (mut definition, body) = if lines.get(start).is_some_and(is_fence) {
            let length = lines[start + 1..].iter().position(is_fence);
            let end = start + 1 + length.ok_or_else(|| refuse(&"it has no closing ---"))?;
            // With its opening line, so that an error has the file's line numbers.
            let matter: Option<Self> =
                serde_norway::from_str(&lines[..end].join("\n")).map_err(|error| refuse(&error))?;
            (matter.unwrap_or_default(), &lines[end + 1..])
        } else {
            (Self::default(), &lines[..])
        };
        definition.prompt = body.join("\n").trim().to_owned();
        definition.name.get_or_insert_with(|| name.to_owned());
        Ok(definition)
    }

    /// Sets the options that the request left open. The prompt is never dropped.
    pub(super) fn fill(&self, options: &mut Options) {
        if let Some(model) = &self.model {
            options.entry("model".into()).or_insert_with(|| model.clone());
        }
        if let Some(tools) = self.tools.as_ref().filter(|_| !options.contains_key("no-tools")) {
            let names: Vec<_> = match tools {
                Tools::List(names) => names.iter().map(|name| name.trim()).collect(),
                Tools::Text(text) => {
                    text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
                }
            };
            if !options.contains_key("tools") {
                options.insert(
                    if names.is_empty() { "no-tools" } else { "tools" }.into(),
                    names.join(","),
                );
            }
        }
        if !self.prompt.is_empty() {
            let prompt = options.entry("system-prompt".into()).or_default();
            *prompt = format!("{prompt}\n\n{}", self.prompt).trim_start().to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str =
        "---\nmodel: m\ntools: read, bash\nmode: rpc\n---\nReview it.\n\n---\nWell.\n";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let saved = [
            format!("\u{feff}\n{}", FILE.replace('\n', "\r\n")),
            FILE.replace("read, bash", "\n  - read\n  - bash"),
        ];
        for text in saved.iter().map(String::as_str).chain([FILE]) {
            let (definition, mut options) = (Definition::parse("a", text).unwrap(), Options::new());
            definition.fill(&mut options);
            assert_eq!((definition.name.as_deref(), definition.mode), (Some("a"), Some(Mode::Rpc)));
            assert_eq!(
                options.into_values().collect::<Vec<_>>(),
                ["m", "Review it.\n\n---\nWell.", "read,bash"]
            );
        }
        assert_eq!(
            Definition::parse("a", "---\n---\nHi").unwrap(),
            Definition::parse("a", "Hi").unwrap()
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [("---\nmodle: m\n---\n", "modle"), ("---\nmodel: m\n", "closing")] {
            assert!(Definition::parse("a", text).unwrap_err().message.contains(cause), "{text}");
        }
    }
}
