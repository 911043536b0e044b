//! Chooses which of this process's variables go to a daemon.

use std::{collections::BTreeMap, env};

use crate::{CliError, route::Locality};

pub type Variables = BTreeMap<String, String>;

/// The values of `--pass-env`, each of which must be set.
pub fn passed(names: &[String]) -> Result<Variables, CliError> {
    names.iter().map(|name| Ok((name.clone(), required(name)?))).collect()
}

fn required(name: &str) -> Result<String, CliError> {
    if let Some((name, _secret)) = name.split_once('=') {
        return Err(CliError::invalid(
            "--pass-env takes a variable's name, not its value",
            format!("Export {name} and use --pass-env {name}."),
        ));
    }
    env::var(name).map_err(|cause| {
        let problem = match cause {
            env::VarError::NotPresent => "is not set",
            env::VarError::NotUnicode(_) => "is not UTF-8",
        };
        CliError::invalid(
            format!("the variable {name:?} of --pass-env {problem}"),
            "Set it, or leave the flag out.",
        )
    })
}

/// Those of `names` that are set.
pub fn present<'a>(names: impl IntoIterator<Item = &'a str>) -> Variables {
    names.into_iter().filter_map(|name| Some((name.to_owned(), env::var(name).ok()?))).collect()
}

/// The variables that a daemon gets without the user naming them, out of those that it `wants`.
pub fn ambient(locality: Locality, wants: &[String]) -> Variables {
    present(ambient_names(locality, wants))
}

fn ambient_names(locality: Locality, wants: &[String]) -> Vec<&str> {
    // Even on loopback a daemon may be in a container, where this PATH means nothing.
    let wanted = wants.iter().map(String::as_str).filter(|name| *name != "PATH");
    match locality {
        Locality::Own => wanted.chain(["PATH"]).collect(),
        Locality::SameHost => wanted.collect(),
        Locality::Remote => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_farther_the_daemon_the_less_it_gets() {
        let wants = ["PATH".to_owned(), "KEY".to_owned()];
        assert_eq!(ambient_names(Locality::Own, &wants), ["KEY", "PATH"]);
        assert_eq!(ambient_names(Locality::SameHost, &wants), ["KEY"]);
        assert!(ambient_names(Locality::Remote, &wants).is_empty());
    }

    #[test]
    fn a_value_on_the_command_line_is_refused_and_not_repeated() {
        let refusal = passed(&["KEY=hunter2".to_owned()]).unwrap_err().to_string();
        assert!(refusal.contains("--pass-env KEY") && !refusal.contains("hunter2"));
    }
}
