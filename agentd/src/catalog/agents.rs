//! The agents in `--agents-dir`, and the numbered revisions of the managed ones.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, ErrorCode, Result};

use super::{Catalog, Definition, names, read_text, read_toml, unknown};

const FIX: &str = "`agentd agent list` shows the agents, and says how to add one.";

/// An agent as `agent list` shows it.
pub struct Listed {
    pub name: String,
    pub definition: Result<Definition>,
    pub revisions: Vec<u32>,
}

/// How many agents a list shows. Any other can still be run by its name.
const MAX_LISTED: usize = 1000;

impl Catalog {
    pub fn agents(&self) -> Vec<Listed> {
        self.agent_names().iter().take(MAX_LISTED).flat_map(|name| self.listed(name)).collect()
    }

    pub fn listed(&self, name: &str) -> Result<Listed> {
        let revisions = revisions(&self.directory_of(name)?);
        Ok(Listed { name: name.to_owned(), definition: self.agent(name), revisions })
    }

    /// An agent that has only revisions runs its active one.
    pub(super) fn agent(&self, name: &str) -> Result<Definition> {
        match file_of(&self.directory_of(name)?) {
            Some(file) => read(name, &file),
            None => self.revision(name, None),
        }
    }

    pub(super) fn revision(&self, wanted: &str, environment: Option<&str>) -> Result<Definition> {
        let wanted = wanted.trim_start_matches('@');
        let (slug, tag) =
            wanted.split_once(':').map_or((wanted, None), |(slug, tag)| (slug, Some(tag)));
        let directory = self.directory_of(slug)?;
        let all = revisions(&directory);
        let latest = all.last().copied();
        let number = match tag {
            None => active(&directory, environment)?.or(latest),
            Some("latest") => latest,
            Some(tag) => tag.strip_prefix('v').and_then(|number| number.parse().ok()),
        };
        let name = number.map_or(wanted.to_owned(), |number| format!("{slug}:v{number}"));
        let file = number.and_then(|number| file_of(&directory.join(format!("v{number}"))));
        let known: Vec<_> = all.iter().map(|number| format!("{slug}:v{number}")).collect();
        let fix = "Choose one of them, or add SLUG/vN.md to the daemon's --agents-dir.";
        read(
            &name,
            &file
                .ok_or_else(|| unknown(ErrorCode::AgentNotFound, "revision", &name, &known, fix))?,
        )
    }

    fn agent_names(&self) -> Vec<String> {
        let Some(top) = &self.agents_dir else { return Vec::new() };
        names(Some(top), ".md").into_iter().filter(|name| is_agent(&top.join(name))).collect()
    }

    /// A name that could lead out of the directory is never joined to it.
    fn directory_of(&self, name: &str) -> Result<PathBuf> {
        let is_plain = !name.is_empty() && !name.starts_with('.') && !name.contains('/');
        let path = self.agents_dir.as_ref().filter(|_| is_plain).map(|top| top.join(name));
        path.filter(|path| is_agent(path)).ok_or_else(|| {
            unknown(ErrorCode::AgentNotFound, "agent", name, &self.agent_names(), FIX)
        })
    }
}

fn is_agent(path: &Path) -> bool {
    file_of(path).is_some() || !revisions(path).is_empty()
}

/// `PATH/agent.md` or `PATH.md`.
fn file_of(path: &Path) -> Option<PathBuf> {
    [path.join("agent.md"), path.with_added_extension("md")].into_iter().find(|file| file.is_file())
}

fn read(name: &str, file: &Path) -> Result<Definition> {
    let mut definition = Definition::parse(name, &read_text(file)?)?;
    definition.name = Some(name.to_owned());
    Ok(definition)
}

fn revisions(directory: &Path) -> Vec<u32> {
    let names = names(Some(directory), ".md");
    let mut numbers: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix('v')?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// The revision that `active.toml` gives for the Environment, or else as its default.
fn active(directory: &Path, environment: Option<&str>) -> Result<Option<u32>> {
    let file = directory.join("active.toml");
    if !file.exists() {
        return Ok(None);
    }
    let active: BTreeMap<String, u32> = read_toml(&file)?;
    let number = environment.and_then(|name| active.get(name)).or(active.get("default"));
    number.map(|number| Some(*number)).ok_or_else(|| {
        let message =
            format!("{} has no revision for this Environment, and no default", file.display());
        ApiError::new(
            ErrorCode::AgentNotFound,
            message,
            "Add one, or name the revision as @SLUG:vN.",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_revision_is_missed_among_more_than_a_thousand() {
        let directory = tempfile::tempdir().unwrap();
        for number in 1..=1200 {
            std::fs::write(directory.path().join(format!("v{number}.md")), "").unwrap();
        }
        assert_eq!(revisions(directory.path()), Vec::from_iter(1..=1200));
    }
}
