//! What an operator offers by name: agents, Environments and models. Files are read at each use, so
//! an edit needs no restart.

mod agents;
mod definition;
mod environment;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use agentd_adapters::Profiles;
use agentd_types::{ApiError, ErrorCode, Mode, Options, Result, text};

pub use self::{agents::Listed, definition::Definition};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Catalog {
    pub agents_dir: Option<PathBuf>,
    pub env_dir: Option<PathBuf>,
    /// Empty allows any.
    pub models: Vec<String>,
    pub default_model: Option<String>,
    pub default_profile: String,
    /// What `OWNER/NAME` is appended to.
    pub git_host: String,
}

/// How a request names its agent.
pub enum Choice {
    Given(Definition),
    Named(String),
    /// `SLUG`, `SLUG:vN` or `SLUG:latest`.
    Managed(String),
}

/// What a request says about its agent.
pub struct Wishes<'a> {
    pub choice: Option<Choice>,
    pub mode: Option<Mode>,
    pub profile: Option<String>,
    pub options: Options,
    pub environment: Option<&'a str>,
    pub has_user: bool,
}

/// The agent to run. It is stored whole, so a wake does not look at the definition again.
pub struct Cast {
    pub name: Option<String>,
    pub mode: Mode,
    pub profile: String,
    pub options: Options,
}

impl Catalog {
    /// Lays a request over its definition, and that over the defaults.
    pub fn cast(&self, wishes: Wishes, profiles: &Profiles) -> Result<Cast> {
        let Wishes { choice, mode, profile, mut options, environment, has_user } = wishes;
        let definition = match choice {
            None => Definition::default(),
            Some(Choice::Given(definition)) => definition,
            Some(Choice::Named(name)) => self.agent(&name)?,
            Some(Choice::Managed(slug)) => self.revision(&slug, environment)?,
        };
        if definition.require_user && !has_user {
            let message = "the agent must be told which user it works for";
            return Err(ApiError::new(ErrorCode::UserRequired, message, "Pass --user LABEL."));
        }
        let mode = mode.or(definition.mode).ok_or_else(|| {
            ApiError::invalid("the run needs a mode", "Pass -p, --mode json or --mode rpc.")
        })?;
        let profile =
            profile.or(definition.profile.clone()).unwrap_or(self.default_profile.clone());
        definition.fill(&mut options);
        if profiles.get(&profile)?.has_option("model") {
            self.choose_model(&mut options)?;
        }
        Ok(Cast { name: definition.name, mode, profile, options })
    }

    fn choose_model(&self, options: &mut Options) -> Result<()> {
        let default = self.default_model.as_ref();
        let Some(model) = options.get("model").or(default).cloned() else { return Ok(()) };
        let in_full = options.get("provider").map(|provider| format!("{provider}/{model}"));
        let is_listed = |listed: &String| *listed == model || Some(listed) == in_full.as_ref();
        if !self.models.is_empty() && !self.models.iter().any(is_listed) {
            return Err(unknown(
                ErrorCode::InvalidArgument,
                "model",
                &model,
                &self.models,
                "Choose one of them.",
            ));
        }
        options.insert("model".into(), model);
        Ok(())
    }
}

fn unknown(code: ErrorCode, kind: &str, name: &str, known: &[String], fix: &str) -> ApiError {
    let known = if known.is_empty() {
        "there are none".into()
    } else {
        format!("there are: {}", known.join(", "))
    };
    ApiError::new(code, format!("there is no {kind} {name:?}; {known}"), fix)
}

/// The sorted names in a directory, less hidden ones and `suffix`. A missing directory has none.
fn names(directory: Option<&Path>, suffix: &str) -> Vec<String> {
    let entries = directory.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = (names.filter(|name| !name.starts_with('.')))
        .map(|name| name.strip_suffix(suffix).unwrap_or(&name).to_owned())
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Reads a file that a person wrote, without its byte-order mark and with LF line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut text = String::new();
        match File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)? as u64 {
            ..=MAX_FILE_BYTES => Ok(text::clean(&text)),
            _ => Err(io::Error::other("it is too large")),
        }
    };
    read().map_err(|error| {
        ApiError::invalid(
            format!("cannot read {}: {error}", path.display()),
            "Save it as UTF-8 text of at most 1 MiB.",
        )
    })
}

fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    text::parse_toml(&read_text(path)?).map_err(|cause| {
        ApiError::invalid(format!("{}, {cause}", path.display()), "Correct that line.")
    })
}
