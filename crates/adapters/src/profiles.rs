//! The set of all profiles. It combines the built-in ones with the user's, and resolves `extends`.

use std::{collections::BTreeMap, sync::Arc};

use agentd_types::text;
use toml::{Table, Value};

use crate::{error::ProfileError, profile::Profile};

struct BuiltInProfile {
    name: &'static str,
    toml: &'static str,
}

const BUILT_IN: [BuiltInProfile; 7] = [
    BuiltInProfile { name: "claude", toml: include_str!("../profiles/claude.toml") },
    BuiltInProfile { name: "codex", toml: include_str!("../profiles/codex.toml") },
    BuiltInProfile { name: "gemini", toml: include_str!("../profiles/gemini.toml") },
    BuiltInProfile { name: "helix", toml: include_str!("../profiles/helix.toml") },
    BuiltInProfile { name: "opencode", toml: include_str!("../profiles/opencode.toml") },
    BuiltInProfile { name: "pi", toml: include_str!("../profiles/pi.toml") },
    BuiltInProfile { name: "plain", toml: include_str!("../profiles/plain.toml") },
];

/// pi's protocol in the rule language, for the users' profiles that extend `pi` and change its rules.
const PI_RULES: &str = include_str!("../profiles/pi-rules.toml");
/// The keys that describe a protocol in the rule language.
const RULE_KEYS: [&str; 4] = ["handshake", "interrupt", "message", "rules"];

/// The longest chain of `extends`.
const MAX_ANCESTORS: usize = 16;
/// The most rules in one profile. Every line of output is tested against each of them.
const MAX_RULES: usize = 256;

/// Every profile that the daemon knows.
#[derive(Clone, Debug)]
pub struct Profiles {
    by_name: BTreeMap<String, Arc<Profile>>,
}

impl Profiles {
    /// Returns only the built-in profiles.
    pub fn built_in() -> Result<Self, ProfileError> {
        Self::with_user_files(&BTreeMap::new())
    }

    /// Returns the built-in profiles and the user's. `files` maps a profile's name to the contents
    /// of its file. A user's profile replaces a built-in one of the same name.
    pub fn with_user_files(files: &BTreeMap<String, Vec<u8>>) -> Result<Self, ProfileError> {
        let mut tables = ProfileTables::default();
        for BuiltInProfile { name, toml } in BUILT_IN {
            tables.built_in.insert(name.to_owned(), parse(name, toml.as_bytes())?);
        }
        for (name, contents) in files {
            tables.user.insert(name.clone(), parse(name, contents)?);
        }
        let mut by_name = BTreeMap::new();
        for name in tables.user.keys().chain(tables.built_in.keys()) {
            let profile = tables.build(name).map_err(|why| ProfileError::invalid(name, &why))?;
            by_name.insert(name.clone(), Arc::new(profile));
        }
        Ok(Self { by_name })
    }

    pub fn all(&self) -> impl Iterator<Item = &Profile> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Returns the profile called `name`.
    pub fn get(&self, name: &str) -> Result<Arc<Profile>, ProfileError> {
        self.by_name.get(name).cloned().ok_or_else(|| ProfileError::Unknown {
            name: name.to_owned(),
            known: self.by_name.keys().cloned().collect(),
        })
    }
}

/// The parsed files by name, before `extends` is resolved.
#[derive(Default)]
struct ProfileTables {
    built_in: BTreeMap<String, Table>,
    user: BTreeMap<String, Table>,
}

impl ProfileTables {
    fn build(&self, name: &str) -> Result<Profile, String> {
        let chain = self.inheritance_chain(name)?;
        let has_rules =
            chain.iter().any(|table| RULE_KEYS.iter().any(|key| table.contains_key(*key)));
        let mut merged = Table::new();
        for table in chain.into_iter().rev() {
            let extends_pi = merged.get("protocol").and_then(Value::as_str) == Some("pi");
            if extends_pi && table.get("modes").is_some_and(|modes| modes.get("rpc").is_some()) {
                // Its arguments for rpc mode were not written for a task, so that keeps pi's print mode.
                if let Some(Value::Table(modes)) = merged.get_mut("modes") {
                    modes.entry("print").or_insert(vec!["--print"].into());
                }
            }
            merge_into(&mut merged, table);
            if has_rules && merged.get("protocol").and_then(Value::as_str) == Some("pi") {
                merged.remove("protocol");
                merge_into(&mut merged, &text::parse_toml(PI_RULES)?);
            }
        }
        merged.remove("extends");
        let rules = merged.get("rules").and_then(Value::as_table).map_or(0, Table::len);
        if rules > MAX_RULES {
            return Err(format!("it has {rules} rules, over the limit of {MAX_RULES}"));
        }
        Profile::from_table(name, merged)
    }

    /// Returns the table of the profile `name`, then that of its parent, and so on.
    fn inheritance_chain<'a>(&'a self, mut name: &'a str) -> Result<Vec<&'a Table>, String> {
        let mut chain = Vec::new();
        let mut extends_own_name = false;
        for _ in 0..=MAX_ANCESTORS {
            // A user's file that extends its own name adjusts the built-in profile that it replaces.
            let table = match self.user.get(name) {
                Some(table) if !extends_own_name => Some(table),
                _ => self.built_in.get(name),
            };
            let table = table.ok_or_else(|| format!("there is no profile {name:?} to extend"))?;
            chain.push(table);
            let Some(parent) = table.get("extends") else { return Ok(chain) };
            let parent = parent.as_str().ok_or("`extends` is not the name of a profile")?;
            extends_own_name = parent == name;
            name = parent;
        }
        Err(format!("`extends` goes in a circle, or through more than {MAX_ANCESTORS} profiles"))
    }
}

/// Tables merge key by key. Any other value of `child` replaces the one in `merged`.
fn merge_into(merged: &mut Table, child: &Table) {
    // An option's new arguments must not lose to the inherited replacements for its old ones.
    if child.contains_key("args") {
        merged.retain(|key, _| !matches!(key, "args-in" | "args-without"));
    }
    for (key, value) in child {
        if let Value::Table(child_table) = value
            && let Some(Value::Table(merged_table)) = merged.get_mut(key)
        {
            merge_into(merged_table, child_table);
        } else {
            merged.insert(key.clone(), value.clone());
        }
    }
}

fn parse(name: &str, contents: &[u8]) -> Result<Table, ProfileError> {
    let Ok(contents) = str::from_utf8(contents) else {
        return Err(ProfileError::invalid(name, "it is not UTF-8"));
    };
    text::parse_toml(&text::clean(contents)).map_err(|cause| ProfileError::invalid(name, &cause))
}
