//! Copies the settings of package managers and version managers, less their credentials.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentd_types::text::clean;
use toml::{Table, Value};

use super::path_checker::PathChecker;
use super::settings_copy::SettingsCopy;
use crate::host::{config_home, path_variable};

#[derive(Clone, Copy)]
enum Syntax {
    /// Lines of `NAME=VALUE`, with sections in brackets.
    Ini,
    /// The same, except that a colon also ends a name, and an indented line continues a value.
    PythonIni,
    Toml,
    /// A list of versions, which holds no secret.
    Versions,
}

struct SettingsFile {
    /// Where it is in a home.
    path: &'static str,
    /// The variable that can put the user's own file elsewhere.
    variable: Option<&'static str>,
    syntax: Syntax,
}

const fn file(path: &'static str, variable: Option<&'static str>, syntax: Syntax) -> SettingsFile {
    SettingsFile { path, variable, syntax }
}

const FILES: &[SettingsFile] = &[
    file(".npmrc", Some("NPM_CONFIG_USERCONFIG"), Syntax::Ini),
    file(".config/pnpm/rc", None, Syntax::Ini),
    file(".bunfig.toml", None, Syntax::Toml),
    file(".pip/pip.conf", None, Syntax::PythonIni),
    file(".config/pip/pip.conf", Some("PIP_CONFIG_FILE"), Syntax::PythonIni),
    file(".config/uv/uv.toml", Some("UV_CONFIG_FILE"), Syntax::Toml),
    file(".config/go/env", Some("GOENV"), Syntax::Ini),
    file(".config/mise/config.toml", Some("MISE_GLOBAL_CONFIG_FILE"), Syntax::Toml),
    file(".tool-versions", None, Syntax::Versions),
];

/// The settings that name files or directories to read.
const PATH_SETTINGS: &[&str] = &["cafile", "cert", "constraint", "find-links"];
/// The settings that name a directory to write to. The sandbox cannot write to the user's.
const DIRECTORY_SETTINGS: &[&str] = &[
    "cache",
    "cache-dir",
    "global-bin-dir",
    "global-dir",
    "prefix",
    "store-dir",
    "GOBIN",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
];

pub(super) fn copy(copy: &mut SettingsCopy, variable_names: &[OsString], checker: &PathChecker) {
    let Some(home) = checker.user_home() else { return };
    for SettingsFile { path, variable, syntax } in FILES {
        let file = variable.and_then(path_variable).unwrap_or_else(|| default_path(path, home));
        let Some(bytes) = copy.read(&file, checker) else { continue };
        let text = clean(&String::from_utf8_lossy(&bytes));
        let mut filter = Filter { copy, file: &file, home, variable_names };
        let filtered = match syntax {
            Syntax::Ini => filter.ini(&text, &['=']),
            Syntax::PythonIni => filter.ini(&join_continued_lines(&text), &['=', ':']),
            Syntax::Toml => filter.toml(&text),
            Syntax::Versions => text,
        };
        copy.files.push((path.into(), filtered.into_bytes()));
    }
}

fn default_path(in_home: &str, home: &Path) -> PathBuf {
    match in_home.strip_prefix(".config/") {
        Some(rest) => config_home(home).join(rest),
        None => home.join(in_home),
    }
}

/// An indented line continues the value before it, if that one is indented less.
fn join_continued_lines(text: &str) -> String {
    let mut joined = String::new();
    let mut value_indent = None;
    for line in text.lines().filter(|line| has_setting(line)) {
        let indent = line.len() - line.trim_start().len();
        if value_indent.is_some_and(|value_indent| indent > value_indent) {
            joined += &format!(" {}", line.trim());
        } else {
            value_indent = line.contains(['=', ':']).then_some(indent);
            joined += &format!("\n{line}");
        }
    }
    joined
}

/// Comments are never copied, because people keep old tokens in them.
fn has_setting(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])
}

struct Filter<'a> {
    copy: &'a mut SettingsCopy,
    file: &'a Path,
    home: &'a Path,
    variable_names: &'a [OsString],
}

impl Filter<'_> {
    fn ini(&mut self, text: &str, separators: &[char]) -> String {
        let mut filtered = String::new();
        for line in text.lines().map(str::trim).filter(|line| has_setting(line)) {
            if line.starts_with('[') && line.ends_with(']') {
                filtered += &format!("{line}\n");
                continue;
            }
            let (name, value) = line.split_once(separators).unwrap_or((line, "true"));
            if let Some(value) = self.value(name.trim(), value.trim()) {
                filtered += &format!("{}={value}\n", name.trim());
            }
        }
        filtered
    }

    fn toml(&mut self, text: &str) -> String {
        let Ok(mut table) = text.parse::<Table>() else {
            let file = self.file.display();
            self.copy.warnings.push(format!("{file} is left out, because it is not valid TOML"));
            return String::new();
        };
        // Variables may hold secrets under any name.
        if table.remove("env").is_some() {
            self.copy.leave_out(self.file, "env");
        }
        table.retain(|name, value| self.keep(name, value));
        table.to_string()
    }

    /// Filters a TOML value in place, and returns whether anything of it may be copied.
    fn keep(&mut self, name: &str, value: &mut Value) -> bool {
        match value {
            Value::Table(table) => {
                table.retain(|inner, value| self.keep(&format!("{name}.{inner}"), value))
            }
            Value::Array(items) => items.retain_mut(|item| self.keep(name, item)),
            Value::String(text) => match self.value(name, text) {
                Some(kept) => *text = kept,
                None => return false,
            },
            _ => {}
        }
        true
    }

    fn value(&mut self, name: &str, value: &str) -> Option<String> {
        let last_part = name.rsplit('.').next().unwrap_or(name);
        let unquoted = value.trim_matches(['"', '\'']);
        let variable = unquoted.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        if variable.is_some_and(|variable| self.variable_names.iter().any(|name| name == variable))
        {
            Some(value.into())
        } else if DIRECTORY_SETTINGS.contains(&last_part) {
            self.copy.leave_out(self.file, name);
            None
        } else if PATH_SETTINGS.contains(&last_part) {
            let kept = self.copy.filter(self.file, name, unquoted)?;
            let paths = kept.split(' ').map(|path| self.copy.name_path(last_part, path, self.home));
            Some(Vec::from_iter(paths).join(" "))
        } else {
            self.copy.filter(self.file, name, value)
        }
    }
}
