//! Presets, which name a sandbox's image, resources and network. Three are built in, and the config
//! file can change them or add others as `[presets.NAME]`.

use std::{collections::BTreeMap, num::NonZero, thread};

use agentd_client::Error;
use agentd_types::{Locations, text};
use serde::Deserialize;

use crate::error::{Result, invalid_argument};

const DEFAULT_IMAGE: &str = "agentd";
const MAX_CONFIG_FILE_BYTES: u64 = 1 << 20;

struct BuiltInPreset {
    name: &'static str,
    cpus: usize,
    memory: &'static str,
}

const DEFAULT_PRESET: BuiltInPreset =
    BuiltInPreset { name: Preset::DEFAULT_NAME, cpus: 2, memory: "4g" };
const BUILT_IN_PRESETS: [BuiltInPreset; 3] = [
    DEFAULT_PRESET,
    BuiltInPreset { name: "small", cpus: 1, memory: "1g" },
    BuiltInPreset { name: "large", cpus: 8, memory: "16g" },
];

/// A preset whose values have all been filled in and checked.
#[derive(Debug, PartialEq)]
pub struct Preset {
    pub image: String,
    /// Zero means no limit.
    pub cpus: f64,
    /// Zero means no limit.
    pub memory_bytes: i64,
    /// None means the engine's default network.
    pub network: Option<String>,
}

impl Preset {
    pub const DEFAULT_NAME: &str = "default";

    /// Looks a preset up in the config file and among the built-in ones. Blocks.
    pub fn load(name: &str) -> Result<Self> {
        ConfigFile::read()?.resolve(name)
    }
}

/// The part of the config file that holds presets. The daemon reads the rest.
#[derive(Default, Deserialize)]
struct ConfigFile {
    #[serde(default)]
    presets: BTreeMap<String, PresetTable>,
}

/// A preset as it is written in the config file.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PresetTable {
    image: Option<String>,
    cpus: Option<f64>,
    memory: Option<String>,
    network: Option<String>,
}

impl ConfigFile {
    fn read() -> Result<Self> {
        let Some(path) = Locations::config_file() else { return Ok(Self::default()) };
        let contents = text::read_text(&path, MAX_CONFIG_FILE_BYTES).map_err(|cause| {
            let fix = "Give the path of a text file of at most 1 MiB.";
            invalid_argument(format!("cannot read {}: {cause}", path.display()), fix)
        })?;
        text::parse_toml(&contents).map_err(|cause| {
            invalid_argument(format!("{}, {cause}", path.display()), "Correct that line.")
        })
    }

    /// A preset inherits what it leaves out from `default`, but a built-in one keeps its own size.
    fn resolve(&self, name: &str) -> Result<Preset> {
        let built_in = BUILT_IN_PRESETS.iter().find(|preset| preset.name == name);
        if built_in.is_none() && !self.presets.contains_key(name) {
            return Err(self.unknown_preset(name));
        }
        let mut table = self.table(name);
        let default = self.table(Preset::DEFAULT_NAME);
        if built_in.is_none() {
            table.cpus = table.cpus.or(default.cpus);
            table.memory = table.memory.or(default.memory);
        }
        let size = built_in.unwrap_or(&DEFAULT_PRESET);
        // Docker refuses more CPUs than the machine has.
        let machine_cpus = thread::available_parallelism().map_or(1, NonZero::get);

        let image = table.image.or(default.image).unwrap_or_else(|| DEFAULT_IMAGE.into());
        if !starts_like_a_name(&image) {
            return Err(bad_value(name, "image", "the name of an image"));
        }
        let cpus = table.cpus.unwrap_or(size.cpus.min(machine_cpus) as f64);
        if !(cpus.is_finite() && cpus >= 0.0) {
            return Err(bad_value(name, "cpus", "a number such as 2 or 0.5, or 0 for no limit"));
        }
        let Some(memory_bytes) = parse_size(table.memory.as_deref().unwrap_or(size.memory)) else {
            let expected = "a size such as \"512m\" or \"4g\", or \"0\" for no limit";
            return Err(bad_value(name, "memory", expected));
        };
        let network = table.network.or(default.network);
        if !network.as_deref().is_none_or(starts_like_a_name) {
            let expected = "the name of a network, such as \"none\" or \"host\"";
            return Err(bad_value(name, "network", expected));
        }
        Ok(Preset { image, cpus, memory_bytes, network })
    }

    fn table(&self, name: &str) -> PresetTable {
        self.presets.get(name).cloned().unwrap_or_default()
    }

    fn unknown_preset(&self, name: &str) -> Error {
        let mut known: Vec<_> = self.presets.keys().map(String::as_str).collect();
        known.extend(BUILT_IN_PRESETS.map(|preset| preset.name));
        known.sort_unstable();
        known.dedup();
        invalid_argument(
            format!("there is no preset {name:?}; the presets are {}", known.join(", ")),
            "Choose one of them, or add [presets.NAME] to the config file.",
        )
    }
}

fn starts_like_a_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
}

/// Parses `0`, or a whole number followed by `k`, `m` or `g`, into bytes.
fn parse_size(text: &str) -> Option<i64> {
    if text == "0" {
        return Some(0);
    }
    let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit_bytes = match unit {
        "k" | "K" => 1 << 10,
        "m" | "M" => 1 << 20,
        "g" | "G" => 1 << 30,
        _ => return None,
    };
    Some(i64::from(amount.parse::<u32>().ok()?) * unit_bytes)
}

fn bad_value(preset: &str, key: &str, expected: &str) -> Error {
    invalid_argument(
        format!("the preset {preset:?} has a bad value for `{key}`"),
        format!("In the config file, make it {expected}."),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(file: &str, name: &str) -> Result<Preset> {
        text::parse_toml::<ConfigFile>(file).unwrap().resolve(name)
    }

    #[test]
    fn a_preset_inherits_from_the_default_but_a_built_in_one_keeps_its_size() {
        let file = "[presets.default]\nimage = 'mine'\nmemory = '3g'\n[presets.half]\ncpus = 0.5";
        let expected =
            |cpus, memory_bytes| Preset { image: "mine".into(), cpus, memory_bytes, network: None };
        assert_eq!(resolve(file, "half").unwrap(), expected(0.5, 3 << 30));
        assert_eq!(resolve(file, "small").unwrap(), expected(1.0, 1 << 30));
    }

    #[test]
    fn the_error_for_a_bad_value_names_its_key() {
        for line in ["image = '--privileged'", "cpus = -1", "memory = 'lots'", "network = ''"] {
            let error = resolve(&format!("[presets.a]\n{line}"), "a").unwrap_err();
            assert!(error.message().contains(line.split(' ').next().unwrap()), "{error}");
        }
    }

    #[test]
    fn a_size_is_zero_or_a_whole_number_with_a_unit() {
        assert_eq!(["0", "2k", "300M"].map(parse_size), [Some(0), Some(2048), Some(300 << 20)]);
        assert_eq!(["", "g", "12", "-1g", "1.5g", "1é"].map(parse_size), [None; 6]);
    }
}
