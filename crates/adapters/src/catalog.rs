//! Finds the profiles, built in and on disk, and resolves `extends`.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use agentd_types::text;
use toml::{Table, Value};

use super::{Error, Profile, home::read_file};

const BUILT_IN: [(&str, &str); 3] = [
    ("helix", include_str!("../profiles/helix.toml")),
    ("pi", include_str!("../profiles/pi.toml")),
    ("plain", include_str!("../profiles/plain.toml")),
];

/// The longest chain of `extends`.
const MAX_ANCESTORS: usize = 16;
const MAX_FILES: usize = 256;
/// Every line of output is held against each rule.
const MAX_RULES: usize = 256;

/// Every profile that the daemon knows.
#[derive(Clone, Debug)]
pub struct Profiles(BTreeMap<String, Arc<Profile>>);

impl Profiles {
    /// Loads the built-in profiles and each `NAME.toml` in `dir`, which replaces one of that name.
    pub fn load(dir: Option<&Path>) -> Result<Self, Error> {
        let built_in = BUILT_IN.iter().map(|(name, text)| parse(name, text.as_bytes()));
        let sources = Sources {
            built_in: built_in.collect::<Result<_, _>>()?,
            files: dir.map(read_directory).transpose()?.unwrap_or_default(),
        };
        let mut profiles = BTreeMap::new();
        for name in sources.files.keys().chain(sources.built_in.keys()) {
            let table = sources.flatten(name).map_err(|reason| invalid(name, &reason))?;
            let rules = table.get("rules").and_then(Value::as_table).map_or(0, Table::len);
            if rules > MAX_RULES {
                let reason = format!("it has {rules} rules, over the limit of {MAX_RULES}");
                return Err(invalid(name, &reason));
            }
            let profile = Profile::from_table(name, table).map_err(|why| invalid(name, &why))?;
            profiles.insert(name.clone(), Arc::new(profile));
        }
        Ok(Self(profiles))
    }

    pub fn all(&self) -> impl Iterator<Item = &Profile> {
        self.0.values().map(Arc::as_ref)
    }

    /// The profile called `name`.
    pub fn get(&self, name: &str) -> Result<Arc<Profile>, Error> {
        self.0.get(name).cloned().ok_or_else(|| Error::Unknown {
            name: name.to_owned(),
            known: self.0.keys().cloned().collect(),
        })
    }
}

struct Sources {
    built_in: BTreeMap<String, Table>,
    files: BTreeMap<String, Table>,
}

impl Sources {
    /// The profile's table, laid over those of its ancestors.
    fn flatten(&self, name: &str) -> Result<Table, String> {
        let mut lineage = Vec::new();
        let mut name = name;
        let mut extends_itself = false;
        for _ in 0..=MAX_ANCESTORS {
            // A file that extends its own name adjusts the built-in profile that it replaces.
            let file = self.files.get(name).filter(|_| !extends_itself);
            let table = file.or(self.built_in.get(name));
            let table = table.ok_or_else(|| format!("there is no profile {name:?} to extend"))?;
            lineage.push(table);
            let Some(parent) = table.get("extends") else {
                let mut flat = Table::new();
                lineage.into_iter().rev().for_each(|table| overlay(&mut flat, table));
                flat.remove("extends");
                return Ok(flat);
            };
            let parent = parent.as_str().ok_or("`extends` is not the name of a profile")?;
            extends_itself = parent == name;
            name = parent;
        }
        Err(format!("`extends` goes in a circle, or through more than {MAX_ANCESTORS} profiles"))
    }
}

/// Tables merge key by key; any other value replaces the one below.
fn overlay(below: &mut Table, above: &Table) {
    for (key, value) in above {
        if let (Some(Value::Table(below)), Value::Table(above)) = (below.get_mut(key), value) {
            overlay(below, above);
        } else {
            below.insert(key.clone(), value.clone());
        }
    }
}

fn read_directory(dir: &Path) -> Result<BTreeMap<String, Table>, Error> {
    let unreadable = |path: &Path, source| Error::Unreadable { path: path.to_owned(), source };
    let mut tables = BTreeMap::new();
    for entry in fs::read_dir(dir).map_err(|source| unreadable(dir, source))? {
        let entry = entry.map_err(|source| unreadable(dir, source))?;
        let (path, file_name) = (entry.path(), entry.file_name());
        // Editors leave hidden files beside the one that is open.
        if let Some((name, ending)) = file_name.to_string_lossy().rsplit_once('.')
            && ending.eq_ignore_ascii_case("toml")
            && !file_name.as_encoded_bytes().starts_with(b".")
        {
            if tables.len() == MAX_FILES {
                return Err(invalid(name, &format!("{dir:?} may hold only {MAX_FILES} profiles")));
            }
            let bytes = read_file(&path).map_err(|source| unreadable(&path, source))?;
            if tables.insert(name.to_owned(), parse(name, &bytes)?.1).is_some() {
                return Err(invalid(name, &format!("two files in {dir:?} define it")));
            }
        }
    }
    Ok(tables)
}

fn parse(name: &str, bytes: &[u8]) -> Result<(String, Table), Error> {
    let text = str::from_utf8(bytes).map_err(|_| invalid(name, "it is not UTF-8"))?;
    let table = text::parse_toml(&text::clean(text)).map_err(|cause| invalid(name, &cause))?;
    Ok((name.to_owned(), table))
}

fn invalid(profile: &str, reason: &str) -> Error {
    let reason = reason.trim_end().replace(char::is_control, " ");
    Error::Invalid { profile: profile.to_owned(), reason }
}
