//! Reads and writes the syntax of git's settings.

use std::iter::Peekable;
use std::path::Path;
use std::str::Chars;

use crate::plan::lookup::head;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Each setting in order, named as `git config --list` would. A missing file has none.
pub(super) fn read(file: &Path) -> Vec<(String, String)> {
    parse(&String::from_utf8_lossy(&head(file, MAX_FILE_BYTES).unwrap_or_default()))
}

pub(super) fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn parse(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n");
    let mut input = text.chars().peekable();
    let (mut section, mut settings) = (String::new(), Vec::new());
    while let Some(first) = input.next() {
        match first {
            '#' | ';' => skip_line(&mut input),
            '[' => section = section_name(&mut input),
            first if first.is_ascii_alphabetic() => {
                let mut key = String::from(first);
                key.extend(std::iter::from_fn(|| input.next_if(|next| !"=\n#;".contains(*next))));
                if input.next_if_eq(&'=').is_some() {
                    let key = format!("{section}.{}", key.trim_end().to_lowercase());
                    settings.push((key, value(&mut input)));
                }
            }
            _ => {}
        }
    }
    settings
}

fn section_name(input: &mut Peekable<Chars>) -> String {
    let header: String = input.take_while(|next| !"]\n".contains(*next)).collect();
    match header.split_once('"') {
        Some((name, rest)) => {
            format!("{}.{}", name.trim().to_lowercase(), rest.trim_end_matches('"'))
        }
        None => header.to_lowercase(),
    }
}

fn value(input: &mut Peekable<Chars>) -> String {
    // `kept` leaves out the blanks at the end, unless they are quoted.
    let (mut value, mut kept, mut is_quoted) = (String::new(), 0, false);
    while let Some(next) = input.next().filter(|next| *next != '\n') {
        match next {
            '#' | ';' if !is_quoted => {
                skip_line(input);
                break;
            }
            ' ' | '\t' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(next));
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => match input.next() {
                None | Some('\n') => {}
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some(escaped) => value.push(escaped),
            },
            next => value.push(next),
        }
        kept = value.len();
    }
    value.truncate(kept);
    value
}

fn skip_line(input: &mut Peekable<Chars>) {
    input.find(|next| *next == '\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_quotes_and_continued_lines_read_as_in_git() {
        let text = "\u{feff}[User] Name = A  \"B;\" \\\r\nC # note\r\n\n; x = y\nflag\n\
                    [includeIf \"gitdir:~/W/\"]\n\tpath=w";
        let expected = [("user.name", "A  B; C"), ("includeif.gitdir:~/W/.path", "w")];
        assert_eq!(parse(text), expected.map(|(key, value)| (key.into(), value.into())));
    }

    #[test]
    fn a_quoted_value_cannot_add_a_setting() {
        let name = " \"A\" \\\n[core]\npager = x ";
        let text = format!("[user]\nname = {}\n", quote(name));
        assert_eq!(parse(&text), [("user.name".into(), name.into())]);
    }
}
