//! The config file: its keys with their lines, and their values as a command line would give them.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use agentd_types::{ApiError, Locations, Result, text};
use toml::{Spanned, Value};

use crate::catalog::read_text;

#[derive(Default)]
pub struct File {
    path: PathBuf,
    /// Each key's line and value.
    entries: BTreeMap<String, (usize, Value)>,
}

/// What a setting's values are, as far as the file cares.
#[derive(Clone, Copy)]
pub enum Kind {
    Path,
    /// A directory or a URL.
    Store,
    Address,
    Other,
}

impl File {
    /// Reads the file of `--config` or `AGENTD_CONFIG`, or else the usual one if it exists.
    pub fn find(flag: Option<&Path>) -> Result<Self> {
        let Some(path) = flag.map(PathBuf::from).or_else(Locations::config_file) else {
            return Ok(Self::default());
        };
        let text = read_text(&path)?;
        let table: BTreeMap<Spanned<String>, Value> = text::parse_toml(&text).map_err(|cause| {
            ApiError::invalid(format!("{}, {cause}", path.display()), "Correct that line.")
        })?;
        let entries = table.into_iter().map(|(key, value)| {
            let line = text::line_at(&text, key.span().start);
            (key.into_inner(), (line, value))
        });
        Ok(Self { entries: entries.collect(), path: path::absolute(&path).unwrap_or(path) })
    }

    /// Refuses the first key that is not one of `known`.
    pub fn check_keys(&self, known: &[&str]) -> Result<()> {
        let unknown = self.entries.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        let Some((key, _)) = unknown.min_by_key(|(_, (line, _))| line) else { return Ok(()) };
        let likeness = |other: &str| strsim::jaro_winkler(&key.to_lowercase(), other);
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        Err(ApiError::invalid(
            format!("{}: there is no setting `{key}`", self.place(key)),
            format!("The nearest is `{}`.", nearest.unwrap_or(&"")),
        ))
    }

    /// Where `key` is, for an error.
    pub fn place(&self, key: &str) -> String {
        let line = self.entries.get(key).map_or(1, |(line, _)| *line);
        format!("{}, line {line}", self.path.display())
    }

    /// None if the key is missing or empty.
    pub fn values(&self, key: &str, kind: Kind, is_list: bool) -> Result<Vec<OsString>> {
        let values = match self.entries.get(key) {
            None => &[],
            Some((_, Value::Array(values))) if is_list => values.as_slice(),
            Some((_, value)) => std::slice::from_ref(value),
        };
        let values = values.iter().filter(|value| value.as_str() != Some(""));
        let texts = values.map(|value| match (value, kind) {
            (Value::String(text), _) => Ok(self.anchor(text, kind)),
            (Value::Integer(number), Kind::Other) => Ok(number.to_string().into()),
            (Value::Boolean(truth), Kind::Other) => Ok(truth.to_string().into()),
            _ => Err(ApiError::invalid(
                format!("{}: `{key}` takes no {}", self.place(key), value.type_str()),
                "Write the value as its flag takes it, in quotes.",
            )),
        });
        texts.collect()
    }

    /// Makes a path in `text` independent of the current directory.
    fn anchor(&self, text: &str, kind: Kind) -> OsString {
        let (mut anchored, path) = match (kind, text.strip_prefix("unix:")) {
            (Kind::Path, _) => (OsString::new(), text),
            (Kind::Store, _) if !text.contains("://") => (OsString::new(), text),
            (Kind::Address, Some(path)) if !path.is_empty() => ("unix:".into(), path),
            _ => return text.into(),
        };
        anchored.push(match path.strip_prefix("~/").zip(env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.path.with_file_name("").join(path),
        });
        anchored
    }
}
