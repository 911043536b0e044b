//! Named Environments: dotenv files in `--env-dir`.
//!
//! The parser is our own because dotenv libraries expand `$NAME` from the daemon's environment, and
//! quote the offending line, which is a secret, in their errors.

use std::collections::BTreeMap;

use agentd_types::{ApiError, ErrorCode, Result};

use super::{Catalog, names, read_text, unknown};

impl Catalog {
    /// The variables of `NAME.env`, or of `NAME`.
    pub fn environment(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let known = names(self.env_dir.as_deref(), ".env");
        let Some(directory) =
            self.env_dir.as_ref().filter(|_| known.iter().any(|known| known == name))
        else {
            let fix = "Choose one of them, or add NAME.env to the daemon's --env-dir.";
            return Err(unknown(ErrorCode::InvalidArgument, "Environment", name, &known, fix));
        };
        let file = Some(directory.join(format!("{name}.env"))).filter(|file| file.exists());
        parse(&read_text(&file.unwrap_or_else(|| directory.join(name)))?).map_err(
            |(line, cause)| {
                let message = format!("line {line} of the Environment {name:?} {cause}");
                ApiError::invalid(message, "Write each line as NAME=value.")
            },
        )
    }
}

/// The error is a line number, and what is wrong there.
fn parse(text: &str) -> Result<BTreeMap<String, String>, (usize, &'static str)> {
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let at = text.len() - rest.len();
        let refuse = |cause| (text[..at].matches('\n').count() + 1, cause);
        if rest.starts_with('#') {
            rest = split_line(rest).1;
        } else {
            let (name, _) = split_line(rest).0.split_once('=').ok_or_else(|| refuse("has no ="))?;
            let (value, after) = value(&rest[name.len() + 1..]).map_err(refuse)?;
            let name = name
                .strip_prefix("export")
                .filter(|it| it.starts_with([' ', '\t']))
                .unwrap_or(name)
                .trim();
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            if name.is_empty() || !is_name || value.contains('\0') {
                return Err(refuse("does not set a variable"));
            }
            variables.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.trim_start();
    }
    Ok(variables)
}

/// A value and what follows its line. A quoted one may span lines.
fn value(text: &str) -> Result<(String, &str), &'static str> {
    let mut chars = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n').chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        let (line, after) = split_line(text);
        let comment = [" #", "\t#"].into_iter().filter_map(|mark| line.find(mark)).min();
        return Ok((line[..comment.unwrap_or(line.len())].trim().to_owned(), after));
    };
    let mut value = String::new();
    let mut next = || chars.next().ok_or("has a quote that is not closed");
    loop {
        match next()? {
            c if c == quote => break,
            '\\' if quote == '"' => match next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
    let (line, after) = split_line(chars.as_str());
    match line.trim_start().chars().next() {
        None | Some('#') => Ok((value, after)),
        Some(_) => Err("has text after its closing quote"),
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_write_it() {
        let text = "# keys\n\nexport A=1\n B = two words # why\nC=\"x\\n\\\"y\nz\" # c\nD='$A\\n'\nE=\nF=a#b=c";
        let values: Vec<_> = parse(text).unwrap().into_values().collect();
        assert_eq!(values, ["1", "two words", "x\n\"y\nz", "$A\\n", "", "a#b=c"]);
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_text() {
        for text in ["A=1\nhunter2", "A=1\nB='hunter2", "\nB C=hunter2", "\nB='a'hunter2"] {
            assert_eq!(parse(text).unwrap_err().0, 2, "{text}");
        }
    }
}
