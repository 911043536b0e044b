//! One event as a line of text or JSON. Whatever its fields hold, it is one line and steers no
//! terminal.

use std::{fmt, time::SystemTime};

use serde_json::Value;
use tracing::{
    Level,
    field::{Field, Visit},
};

/// The longest text in one field.
const MAX_FIELD_BYTES: usize = 2048;

#[derive(Default)]
pub struct Fields {
    message: String,
    named: Vec<(&'static str, Value)>,
}

impl Fields {
    pub fn inherit(&mut self, outer: &Self) {
        outer.named.iter().for_each(|(name, value)| self.set(name, value.clone()));
    }

    pub fn text(&self, level: Level, has_colour: bool) -> String {
        let level = match (has_colour, level) {
            (true, Level::ERROR) => "\x1b[31mERROR\x1b[0m".to_owned(),
            (true, Level::WARN) => " \x1b[33mWARN\x1b[0m".to_owned(),
            _ => format!("{level:>5}"),
        };
        let mut line = format!("{} {level} {}", now(), self.message.escape_debug());
        for (name, value) in &self.named {
            line += &match value {
                Value::String(text) if is_word(text) => format!(" {name}={text}"),
                Value::String(text) => format!(" {name}={text:?}"),
                other => format!(" {name}={other}"),
            };
        }
        line + "\n"
    }

    pub fn json(&self, level: Level) -> String {
        let (level, message) = (level.as_str().to_lowercase(), Value::from(&*self.message));
        let mut object = format!(r#"{{"time":"{}","level":"{level}","message":{message}"#, now());
        for (name, value) in &self.named {
            object += &format!(",{}:{value}", Value::from(*name));
        }
        // JSON itself lets DEL, the C1 controls and the marks that reorder text through.
        let mut line = String::with_capacity(object.len() + 2);
        for unit in object.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => line.push(byte.into()),
                _ => line += &format!("\\u{unit:04x}"),
            }
        }
        line + "}\n"
    }

    fn set(&mut self, name: &'static str, value: Value) {
        self.named.retain(|(earlier, _)| *earlier != name);
        self.named.push((name, value));
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, text: &str) {
        let kept = &text[..text.floor_char_boundary(MAX_FIELD_BYTES)];
        let text = if kept.len() < text.len() { format!("{kept} [cut]") } else { kept.to_owned() };
        match field.name() {
            "message" => self.message = text,
            name => self.set(name, text.into()),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value.into());
    }
}

fn now() -> impl fmt::Display {
    humantime::format_rfc3339_micros(SystemTime::now())
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_can_end_the_line_or_steer_a_terminal() {
        let nasty = "a\n\x1b[2J\x7f\u{9b}\u{202e}\u{2028}\"😀 b=c";
        let fields = Fields { message: nasty.into(), named: vec![("tool", nasty.into())] };
        let (text, json) = (fields.text(Level::INFO, false), fields.json(Level::INFO));
        for line in [&text, &json] {
            let line = line.strip_suffix('\n').unwrap().replace('😀', "");
            assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line:?}");
        }
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["tool"], nasty);
    }
}
