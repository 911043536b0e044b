//! Which paths `.gitignore` and `.ignore` files name. They are read through folders like any file.

use std::{
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{folder::Handle, tree::Place};

/// How much of one such file is read.
const MAX_RULES_BYTES: u64 = 256 << 10;
/// From the weakest to the strongest.
const FILES: [&[&str]; 3] = [&[".git", "info", "exclude"], &[".gitignore"], &[".ignore"]];

/// The rules that hold in one directory. The default ignores nothing, there or below.
#[derive(Clone, Default)]
pub struct Ignored(Option<Rc<Level>>);

struct Level {
    directory: PathBuf,
    rules: Gitignore,
    above: Ignored,
}

impl Ignored {
    /// The rules of the directories above `place`.
    pub fn above(place: &Place) -> Self {
        let (directory, rules, above) = (PathBuf::new(), Gitignore::empty(), Self(None));
        let mut ignored = Self(Some(Rc::new(Level { directory, rules, above })));
        let mut path = PathBuf::new();
        for (folder, name) in place.above.iter().chain([&place.folder]).zip(&place.path) {
            ignored = ignored.within(folder, &path);
            path.push(name);
        }
        ignored
    }

    /// Adds the rules of `folder`, which is at `path`.
    pub fn within(&self, folder: &Handle, path: &Path) -> Self {
        if self.0.is_none() {
            return Self(None);
        }
        let mut builder = GitignoreBuilder::new(".");
        for text in FILES.iter().filter_map(|names| read(folder, names)) {
            for line in text.trim_start_matches('\u{feff}').lines() {
                // Git passes over a pattern that it cannot parse too.
                builder.add_line(None, line).ok();
            }
        }
        match builder.build() {
            Ok(rules) if !rules.is_empty() => {
                Self(Some(Rc::new(Level { directory: path.into(), rules, above: self.clone() })))
            }
            _ => self.clone(),
        }
    }

    pub fn has(&self, path: &Path, is_directory: bool) -> bool {
        let levels = std::iter::successors(self.0.as_deref(), |level| level.above.0.as_deref());
        let mut verdicts = levels.filter_map(|level| {
            Some(level.rules.matched(path.strip_prefix(&level.directory).ok()?, is_directory))
        });
        (self.0.is_some() && path.ends_with(".git"))
            || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }
}

fn read(folder: &Handle, names: &[&str]) -> Option<String> {
    let (name, way) = names.split_last()?;
    let folder = way.iter().try_fold(folder.clone(), |it, name| it.enter(name.as_ref())).ok()?;
    let (contents, mut text) = (folder.open(name.as_ref(), 0).ok()?.0, Vec::new());
    if contents.take(MAX_RULES_BYTES + 1).read_to_end(&mut text).ok()? as u64 > MAX_RULES_BYTES {
        // The start of a pattern, such as the `*` of `*.log`, may match far more than the whole.
        text.truncate(memchr::memrchr(b'\n', &text)?);
    }
    Some(String::from_utf8_lossy(&text).into_owned())
}
