//! Named sizes of container: the built-in ones, and `[presets.NAME]` in the config file.

use std::{collections::BTreeMap, num::NonZero, thread};

use agentd_types::{Locations, text};
use serde::Deserialize;

use crate::{CliError, text_file};

const IMAGE: &str = "agentd";
/// Each with its CPUs and memory. The first fills in what a new preset leaves out.
const BUILT_IN: [(&str, usize, &str); 3] =
    [(Preset::DEFAULT, 2, "4g"), ("small", 1, "1g"), ("large", 8, "16g")];

/// What a container gets.
#[derive(Debug, PartialEq)]
pub struct Preset {
    pub image: String,
    /// Zero is no limit, here and for the memory.
    pub cpus: f64,
    pub memory: String,
    /// The default is the engine's.
    pub network: Option<String>,
}

/// The daemon reads the rest of the file.
#[derive(Default, Deserialize)]
struct File {
    #[serde(default)]
    presets: BTreeMap<String, Table>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    image: Option<String>,
    cpus: Option<f64>,
    memory: Option<String>,
    network: Option<String>,
}

impl Preset {
    pub const DEFAULT: &str = "default";

    pub fn named(name: &str) -> Result<Self, CliError> {
        let Some(path) = Locations::config_file() else { return File::default().preset(name) };
        let text = text::clean(&text_file::read(&path)?);
        let file: File = text::parse_toml(&text).map_err(|cause| {
            CliError::invalid(format!("{}, {cause}", path.display()), "Correct that line.")
        })?;
        file.preset(name)
    }

    fn check(&self, name: &str) -> Result<(), CliError> {
        let is_word = |text: &str| text.starts_with(|first: char| first.is_ascii_alphanumeric());
        let amount = self.memory.strip_suffix(['k', 'm', 'g', 'K', 'M', 'G']);
        let (key, wanted) = if !is_word(&self.image) {
            ("image", "the name of an image")
        } else if !(self.cpus.is_finite() && self.cpus >= 0.0) {
            ("cpus", "a number such as 2 or 0.5, or 0 for no limit")
        } else if self.memory != "0" && amount.is_none_or(|it| it.parse::<u32>().is_err()) {
            ("memory", "a size such as \"512m\" or \"4g\", or \"0\" for no limit")
        } else if !self.network.as_deref().is_none_or(is_word) {
            ("network", "the name of a network, such as \"none\" or \"host\"")
        } else {
            return Ok(());
        };
        let message = format!("the preset {name:?} has a bad value for `{key}`");
        Err(CliError::invalid(message, format!("In the config file, make it {wanted}.")))
    }
}

impl File {
    fn preset(&self, name: &str) -> Result<Preset, CliError> {
        let built_in = BUILT_IN.into_iter().find(|(known, ..)| *known == name);
        if built_in.is_none() && !self.presets.contains_key(name) {
            return Err(self.unknown(name));
        }
        let table = |name| self.presets.get(name).cloned().unwrap_or_default();
        let (own, default) = (table(name), table(Preset::DEFAULT));
        let inherited = if built_in.is_some() { Table::default() } else { default.clone() };
        let (_, cpus, memory) = built_in.unwrap_or(BUILT_IN[0]);
        // Docker refuses more CPUs than the machine has.
        let cpus = cpus.min(thread::available_parallelism().map_or(1, NonZero::get));
        let preset = Preset {
            image: own.image.or(default.image).unwrap_or_else(|| IMAGE.into()),
            cpus: own.cpus.or(inherited.cpus).unwrap_or(cpus as f64),
            memory: own.memory.or(inherited.memory).unwrap_or_else(|| memory.into()),
            network: own.network.or(default.network),
        };
        preset.check(name).map(|()| preset)
    }

    fn unknown(&self, name: &str) -> CliError {
        let mut known: Vec<_> = self.presets.keys().map(String::as_str).collect();
        known.extend(BUILT_IN.map(|(name, ..)| name));
        known.sort_unstable();
        known.dedup();
        CliError::invalid(
            format!("there is no preset {name:?}; the presets are {}", known.join(", ")),
            "Choose one of them, or add [presets.NAME] to the config file.",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn preset(file: &str, name: &str) -> Result<Preset, String> {
        let file: File = text::parse_toml(file)?;
        file.preset(name).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn a_preset_takes_what_it_leaves_out_from_the_default_but_keeps_a_built_in_size() {
        let file = "[presets.default]\nimage = 'mine'\nmemory = '3g'\n[presets.half]\ncpus = 0.5";
        let like = |cpus, memory: &str| {
            Ok(Preset { image: "mine".into(), cpus, memory: memory.into(), network: None })
        };
        assert_eq!(preset(file, "half"), like(0.5, "3g"));
        assert_eq!(preset(file, "small"), like(1.0, "1g"));
    }

    #[test]
    fn a_bad_value_is_refused_by_its_key() {
        for line in ["image = '--privileged'", "cpus = -1", "memory = 'lots'", "network = ''"] {
            let refusal = preset(&format!("[presets.a]\n{line}"), "a").unwrap_err();
            assert!(refusal.contains(line.split(' ').next().unwrap()), "{refusal}");
        }
    }
}
