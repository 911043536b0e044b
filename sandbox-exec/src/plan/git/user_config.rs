//! Copies the user's git settings as they apply to one workspace, less their credentials.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::config::{self, Setting};
use super::directory::{external_directory, repository_settings};
use crate::host::{config_home, path_variable};
use crate::plan::lookup::real_path;
use crate::plan::path_checker::PathChecker;
use crate::plan::settings_copy::SettingsCopy;

/// The most files that are read. This also ends a loop of includes.
const MAX_FILES: usize = 32;

/// The settings that name a file which is copied, and the name that git looks for by default.
const COPIED_FILES: [(&str, &str); 2] =
    [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];
/// The settings that name a file or a directory which git reads.
const PATH_SETTINGS: &[&str] =
    &["core.hookspath", "init.templatedir", "commit.template", "http.sslcainfo", "http.sslcapath"];
/// The settings that make git sign, for which it needs a private key.
const SIGNING_SETTINGS: &[&str] =
    &["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"];

pub(in crate::plan) fn copy_user_config(
    copy: &mut SettingsCopy,
    workspace: &Path,
    checker: &PathChecker,
) {
    let Some(home) = checker.user_home() else { return };
    let directory = config_home(home).join("git");
    let mut reader =
        ConfigReader { copy, workspace, home, checker, files_read: 0, kept: Vec::new() };
    if let Some(file) = path_variable("GIT_CONFIG_GLOBAL") {
        reader.read(&file);
    } else {
        reader.read(&directory.join("config"));
        reader.read(&home.join(".gitconfig"));
    }
    let mut settings = reader.kept;

    for (key, name) in COPIED_FILES {
        let named = settings.extract_if(.., |setting| setting.key == key).last();
        let file = match named {
            Some(Setting { value, .. }) => expand(&value, home, &workspace.join(".git")),
            None => directory.join(name),
        };
        if let Some(bytes) = copy.read(&file, checker) {
            copy.files.push((Path::new(".config/git").join(name), bytes));
        }
    }
    let signing = settings.extract_if(.., |setting| SIGNING_SETTINGS.contains(&&*setting.key));
    let signs_commits = signing.filter(|setting| setting.key == "commit.gpgsign").last();
    if signs_commits.is_some_and(|setting| setting.is_true()) {
        let warning =
            "commits made in the sandbox are not signed, because your key stays outside it";
        copy.warnings.push(warning.into());
    }
    if !settings.is_empty() {
        copy.files.push((".gitconfig".into(), config::to_text(&settings).into_bytes()));
    }
}

/// Reads settings files and the files that they include, in git's order.
struct ConfigReader<'a> {
    copy: &'a mut SettingsCopy,
    workspace: &'a Path,
    home: &'a Path,
    checker: &'a PathChecker<'a>,
    files_read: usize,
    kept: Vec<Setting>,
}

impl ConfigReader<'_> {
    fn read(&mut self, file: &Path) {
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return;
        }
        let Some(bytes) = self.copy.read(file, self.checker) else { return };
        for Setting { key, value } in config::parse(&String::from_utf8_lossy(&bytes)) {
            if key.starts_with("include.") || key.starts_with("includeif.") {
                if self.is_active_include(&key, file) {
                    self.read(&expand(&value, self.home, file));
                }
            } else if needs_credentials(&key) {
                self.copy.leave_out(file, &key);
            } else if PATH_SETTINGS.contains(&&*key) {
                let value = self.copy.name_path(&key, &value, self.home);
                self.kept.push(Setting { key, value });
            } else if let Some(value) = self.copy.filter(file, &key, &value) {
                self.kept.push(Setting { key, value });
            }
        }
    }

    /// Whether `key` includes another file for this workspace. `onbranch:` never does, because the
    /// branch can change.
    fn is_active_include(&self, key: &str, file: &Path) -> bool {
        let condition = key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
        match condition.and_then(|condition| condition.split_once(':')) {
            None => key == "include.path",
            Some((kind @ ("gitdir" | "gitdir/i"), pattern)) => {
                let git_dir = external_directory(self.workspace, self.checker)
                    .unwrap_or_else(|| self.workspace.join(".git"));
                matches(&self.directory_glob(pattern, file), &git_dir, kind == "gitdir/i")
            }
            Some(("hasconfig", rest)) => rest.strip_prefix("remote.*.url:").is_some_and(|glob| {
                repository_settings(self.workspace).iter().any(|Setting { key, value }| {
                    key.starts_with("remote.")
                        && key.ends_with(".url")
                        && matches(glob, value.as_ref(), false)
                })
            }),
            Some(_) => false,
        }
    }

    /// Completes the pattern of a `gitdir:` condition as git does.
    fn directory_glob(&self, pattern: &str, file: &Path) -> String {
        let below = if pattern.ends_with('/') { "/**" } else { "" };
        let pattern = pattern.trim_end_matches('/');
        if pattern.starts_with(['~', '/']) || pattern.starts_with("./") {
            format!("{}{below}", real_path(&expand(pattern, self.home, file)).display())
        } else {
            format!("**/{pattern}{below}")
        }
    }
}

/// Whether a setting is of use only with a credential. That includes a rule that turns a URL into one
/// for SSH, where the URL itself may work without a key.
fn needs_credentials(key: &str) -> bool {
    let is_ssh =
        |url: &str| url.starts_with("ssh://") || (url.contains('@') && !url.contains("://"));
    key.starts_with("credential.")
        || key.ends_with(".sslcert")
        || key == "core.sshcommand"
        || key.strip_prefix("url.").is_some_and(is_ssh)
}

fn matches(glob: &str, path: &Path, ignores_case: bool) -> bool {
    let glob =
        GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignores_case).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
}

/// Expands a path that was found in `file`. A relative path starts at that file's directory.
fn expand(path: &str, home: &Path, file: &Path) -> PathBuf {
    match path.strip_prefix("~/") {
        Some(in_home) => home.join(in_home),
        None if path == "~" => home.into(),
        None => file.with_file_name(path),
    }
}
