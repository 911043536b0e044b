//! Takes each setting from its flag, else its variable, else the config file, else its default.
//!
//! The clap definition is the only list of settings: a variable or a key becomes the flag that it
//! stands for, and is parsed as one.

use std::{any::TypeId, ffi::OsString, os::unix::ffi::OsStrExt, path::PathBuf};

use agentd_client::Address;
use agentd_types::{ApiError, PathSettings, Result, env_variable};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

use super::{
    ServeArgs,
    file::{File, Kind},
};

/// The keys that are not flags of `serve` alone. The CLI reads them too.
const SHARED_KEYS: [&str; 4] = ["state_dir", "store", "token_file", "presets"];
/// The daemon that the CLI starts takes these from nowhere but its flags. It serves one user on one
/// socket, and must not take the ports of the daemon that the settings were written for.
const NOT_ON_DEMAND: [&str; 7] = [
    "listen",
    "metrics_listen",
    "health_listen",
    "tls_cert",
    "tls_key",
    "tls_client_ca",
    "exit_when_idle",
];

/// `given` is what the command line says to `serve`.
pub fn resolve(given: &ArgMatches, file: &File) -> Result<ServeArgs> {
    let definition = ServeArgs::augment_args(Command::new("serve").no_binary_name(true));
    let keys = definition.get_arguments().filter(|arg| is_setting(arg)).map(key);
    file.check_keys(&keys.chain(SHARED_KEYS).collect::<Vec<_>>())?;

    let (mut parser, mut line) = (definition.clone(), Vec::new());
    for arg in definition.get_arguments() {
        let key = key(arg);
        let (values, origin) = if given.value_source(key) == Some(ValueSource::CommandLine) {
            (given.get_raw(key).into_iter().flatten().map(OsString::from).collect(), key.into())
        } else if !is_setting(arg) || given.get_flag("on_demand") && NOT_ON_DEMAND.contains(&key) {
            continue;
        } else if let Some(found) = from_variable(arg) {
            found
        } else {
            (file.values(key, kind(arg), is_list(arg))?, file.place(key))
        };
        let refuse = |cause| ApiError::invalid(format!("{origin}: {cause}"), "Correct that value.");
        for value in values {
            let Some(flag) = as_flag(arg, value).map_err(refuse)? else { continue };
            parser.try_get_matches_from_mut([&flag]).map_err(|error| refuse(cause(&error)))?;
            line.push(flag);
        }
    }
    (parser.try_get_matches_from(line).and_then(|matches| ServeArgs::from_arg_matches(&matches)))
        .map_err(|error| ApiError::invalid(cause(&error), "See `agentd serve --help`."))
}

/// What the file says of the flags that every command takes.
pub fn shared(file: &File) -> Result<PathSettings> {
    let value = |key, kind| file.values(key, kind, false).map(|mut values| values.pop());
    Ok(PathSettings {
        state_dir: value("state_dir", Kind::Path)?.map(PathBuf::from),
        store: value("store", Kind::Store)?,
        token_file: value("token_file", Kind::Path)?.map(PathBuf::from),
    })
}

fn key(arg: &Arg) -> &str {
    arg.get_id().as_str()
}

/// Hidden flags are how the CLI talks to a daemon that it starts, and `--config` is found first.
fn is_setting(arg: &Arg) -> bool {
    !arg.is_hide_set() && key(arg) != "config"
}

fn is_list(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Append)
}

fn kind(arg: &Arg) -> Kind {
    match arg.get_value_parser().type_id() {
        parsed if parsed == TypeId::of::<PathBuf>() => Kind::Path,
        parsed if parsed == TypeId::of::<Address>() => Kind::Address,
        _ => Kind::Other,
    }
}

/// The values, and the variable's name.
fn from_variable(arg: &Arg) -> Option<(Vec<OsString>, String)> {
    let short = (key(arg) == "log_level").then(|| "AGENTD_LOG".to_owned());
    let mut names = [format!("AGENTD_{}", key(arg).to_uppercase())].into_iter().chain(short);
    let (value, name) = names.find_map(|name| Some((env_variable(&name)?, name)))?;
    if !is_list(arg) {
        return Some((vec![value], name));
    }
    let items = value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    let items = items.filter(|item| !item.is_empty());
    Some((items.map(|item| std::ffi::OsStr::from_bytes(item).into()).collect(), name))
}

/// None for a switch that is off.
fn as_flag(arg: &Arg, value: OsString) -> Result<Option<OsString>, String> {
    let mut flag = OsString::from(format!("--{}", arg.get_long().unwrap_or_default()));
    if arg.get_action().takes_values() {
        flag.extend(["=".into(), value]);
        return Ok(Some(flag));
    }
    match value.to_ascii_lowercase().to_str() {
        Some("true" | "1") => Ok(Some(flag)),
        Some("false" | "0") => Ok(None),
        _ => Err(format!("{value:?} is neither true nor false")),
    }
}

fn cause(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraph = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_spelt_like_its_flag() {
        let definition = ServeArgs::augment_args(Command::new("serve"));
        let keys: Vec<_> = definition.get_arguments().map(key).collect();
        for arg in definition.get_arguments() {
            assert_eq!(arg.get_long(), Some(key(arg).replace('_', "-").as_str()));
        }
        assert!(NOT_ON_DEMAND.iter().all(|key| keys.contains(key)));
    }
}
