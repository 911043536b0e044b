//! Text that is safe to show on a terminal, and its layout.

/// Escapes what would end the line, steer the terminal or reorder the text.
pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

/// Like [`one_line`], but keeps newlines and tabs.
pub fn lines(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

/// The same JSON value, with what JSON itself lets through escaped too.
pub fn json(value: &serde_json::Value) -> String {
    let mut safe = String::new();
    for c in value.to_string().chars() {
        match steers(c) {
            true => safe += &format!("\\u{:04x}", u32::from(c)),
            false => safe.push(c),
        }
    }
    safe
}

/// The first `most` characters, and a mark if there are more.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Cuts a stream of bytes so that no character lies across two pieces.
#[derive(Default)]
pub struct Characters {
    /// What may be the start of a character that the next piece ends.
    pub held: Vec<u8>,
}

impl Characters {
    pub fn whole(&mut self, data: &[u8]) -> Vec<u8> {
        self.held.extend(data);
        let unfinished = self.held.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        let rest = self.held.split_off(self.held.len() - unfinished);
        std::mem::replace(&mut self.held, rest)
    }
}

/// Control characters, line separators, and the marks and overrides of direction.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) && !kept.contains(&c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Escapes the cells and aligns them in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let padding = |cell: &str, width| " ".repeat(width + 2 - cell.chars().count());
        let cells =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &padding(cell, width));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        assert_eq!(one_line("é\n\x1b\u{9b}\u{202e}"), r"é\n\u{1b}\u{9b}\u{202e}");
        assert_eq!(lines("a\n\tb\r"), "a\n\tb\\r");
    }

    #[test]
    fn columns_align_after_escaping() {
        let rows = [["a\n", "b"], ["é", "c"]].map(|row| row.map(String::from));
        assert_eq!(table(rows), "a\\n  b\né    c");
    }
}
