//! Parses the command line, and turns clap's errors into refusals.

use std::{env, ffi::OsStr, process::ExitCode};

use clap::error::ErrorKind;

use crate::CliError;

/// Parses the process's arguments. After help, the version or a usage error has been printed, the
/// error is the code to exit with.
pub fn parse<T: clap::Parser>() -> Result<T, ExitCode> {
    T::try_parse().map_err(|error| {
        if error.use_stderr() {
            let first = env::args_os().nth(1).unwrap_or_default();
            let nested = without_its_parent(&error, &T::command(), &first);
            return nested.unwrap_or_else(|| refusal(&error)).report();
        }
        // A reader that has seen enough of the help may close the pipe.
        let _ = error.print();
        ExitCode::SUCCESS
    })
}

/// Explains `agentd send`, which clap cannot: it suggests only commands of the same level.
fn without_its_parent(error: &clap::Error, top: &clap::Command, word: &OsStr) -> Option<CliError> {
    if error.kind() != ErrorKind::InvalidSubcommand || top.find_subcommand(word).is_some() {
        return None;
    }
    let parent = top.get_subcommands().find(|parent| parent.find_subcommand(word).is_some())?;
    let word = word.display();
    Some(CliError::invalid(
        format!("there is no command '{word}'"),
        format!("Try `{} {} {word}`.", top.get_name(), parent.get_name()),
    ))
}

fn refusal(error: &clap::Error) -> CliError {
    const SEE_HELP: &str = "Add --help to see the usage.";
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return CliError::invalid("a command is missing", SEE_HELP);
    }
    let text = error.to_string();
    let mut paragraphs =
        text.split("\n\n").map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    let cause = paragraphs.next().unwrap_or_default();
    // Clap also suggests `--`, which would turn a mistyped flag of `run` into its command.
    let fix = match paragraphs.find(|part| part.starts_with("tip: ") && !part.contains("'-- ")) {
        Some(tip) => format!("T{}. {SEE_HELP}", &tip[1..]),
        None => SEE_HELP.to_owned(),
    };
    CliError::invalid(cause.trim_start_matches("error: "), fix)
}

#[cfg(test)]
mod tests {
    use clap::Subcommand;

    use super::*;

    fn refused(line: &str) -> String {
        let command = crate::Command::augment_subcommands(clap::Command::new("agentd"));
        refusal(&command.try_get_matches_from(line.split(' ')).unwrap_err()).to_string()
    }

    #[test]
    fn a_usage_error_names_its_cause_on_one_line() {
        assert!(refused("agentd session send hs1_a").contains("provided: <MESSAGE>. Add --help"));
        assert!(refused("agentd session lisst").contains("'list'"));
        assert!(refused("agentd run --mode xml").contains("json, rpc"));
        assert!(refused("agentd session").contains("a command is missing"));
        assert!(!refused("agentd run --bogus").contains("Tip"));
    }
}
