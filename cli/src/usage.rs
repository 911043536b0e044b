//! Parses the command line, and turns clap's errors into [`CliError`]s.

use std::{env, ffi::OsStr, process::ExitCode};

use clap::error::ErrorKind;

use crate::CliError;

/// Parses the process's arguments. After help, the version or a usage error has been printed, the
/// error is the code to exit with.
pub fn parse<T: clap::Parser>() -> Result<T, ExitCode> {
    T::try_parse().map_err(|error| {
        if error.use_stderr() {
            let first = env::args_os().nth(1).unwrap_or_default();
            let suggestion = suggest_parent_command(&error, &T::command(), &first);
            return suggestion.unwrap_or_else(|| usage_error(&error)).report();
        }
        // A reader that has seen enough of the help may close the pipe.
        let _ = error.print();
        ExitCode::SUCCESS
    })
}

/// Suggests the full command when its parent is missing, as in `agentd send`. Clap only suggests
/// commands of the same level.
fn suggest_parent_command(
    error: &clap::Error,
    root: &clap::Command,
    word: &OsStr,
) -> Option<CliError> {
    if error.kind() != ErrorKind::InvalidSubcommand || root.find_subcommand(word).is_some() {
        return None;
    }
    let parent = root.get_subcommands().find(|parent| parent.find_subcommand(word).is_some())?;
    let word = word.display();
    Some(CliError::invalid(
        format!("there is no command '{word}'"),
        format!("Try `{} {} {word}`.", root.get_name(), parent.get_name()),
    ))
}

fn usage_error(error: &clap::Error) -> CliError {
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

    fn error_for(line: &str) -> String {
        let command = crate::Command::augment_subcommands(clap::Command::new("agentd"));
        usage_error(&command.try_get_matches_from(line.split(' ')).unwrap_err()).to_string()
    }

    #[test]
    fn a_usage_error_names_its_cause_on_one_line() {
        assert!(error_for("agentd session send hs1_a").contains("provided: <MESSAGE>. Add --help"));
        assert!(error_for("agentd session lisst").contains("'list'"));
        assert!(error_for("agentd run --mode xml").contains("json, rpc"));
        assert!(error_for("agentd session").contains("a command is missing"));
        assert!(!error_for("agentd run --bogus").contains("Tip"));
    }
}
