//! Finds lines in files.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, Result};
use bytes::Bytes;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};

use super::{
    error::{cannot, is_out_of_reach},
    folder::Kind,
    read::Limited,
    source::Outlet,
    tree::{LastLink, Tree},
    walk::{Found, Scope, Walk},
};

/// The most bytes of a line that are returned.
const MAX_TEXT_BYTES: usize = 4 << 10;
/// The search of a file ends at a line that, with its context, is longer than this.
const MAX_LINE_BYTES: usize = 16 << 20;
/// The most memory for a compiled pattern, and for its cache.
const MAX_REGEX_BYTES: usize = 16 << 20;

pub struct Grep {
    pub pattern: String,
    pub literal: bool,
    pub ignore_case: bool,
    pub globs: Vec<String>,
    pub skip_ignored: bool,
    pub context: usize,
    pub limit: usize,
}

pub struct Line {
    pub path: PathBuf,
    pub number: u64,
    pub text: Bytes,
    pub partial: bool,
    pub context: bool,
}

impl Tree {
    pub fn grep(&self, path: &Path, grep: &Grep, out: &Outlet<Limited<Line>>) -> Result<()> {
        let (matcher, globs) = (grep.matcher()?, grep.globs()?);
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .before_context(grep.context)
            .after_context(grep.context)
            .build();
        let (place, info) = self.find(path, LastLink::Follow)?;
        let mut lines =
            Lines { matcher: &matcher, out, path: place.path.clone(), left: Some(grep.limit) };
        let mut search = |contents, lines: &mut Lines| match searcher.search_reader(
            &matcher,
            self.stoppable(contents),
            &mut *lines,
        ) {
            Err(error) if is_line_too_long(&error) => Ok(()),
            searched => searched.map_err(cannot("search", &lines.path)),
        };
        if !info.is_directory() {
            let opened = place.folder.open(&place.name, 0).map_err(cannot("search", path))?;
            return search(opened.0, &mut lines);
        }
        let scope = Scope { depth: None, skip_ignored: grep.skip_ignored };
        let mut walk = Walk::new(self, &place, scope)?;
        while lines.left.is_some()
            && let Some(Found { folder, name, entry }) = walk.next()?
        {
            let relative = entry.path.strip_prefix(&place.path).unwrap_or(&entry.path);
            if globs.matched(relative, entry.info.is_directory()).is_ignore() {
                walk.prune();
            } else if entry.info.kind == Kind::File {
                lines.path = entry.path;
                match folder.open(&name, 0) {
                    Err(error) if is_out_of_reach(&error) => {}
                    opened => search(opened.map_err(cannot("search", &lines.path))?.0, &mut lines)?,
                }
            }
        }
        Ok(())
    }
}

/// The searcher has no type for it, but every other error is the system's or carries a failure.
fn is_line_too_long(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Other && error.get_ref().is_some_and(|it| !it.is::<ApiError>())
}

impl Grep {
    fn matcher(&self) -> Result<RegexMatcher> {
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(self.literal)
            .case_insensitive(self.ignore_case)
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_REGEX_BYTES)
            .dfa_size_limit(MAX_REGEX_BYTES)
            .build(&self.pattern);
        matcher.map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let message = format!("cannot use the pattern: {cause}");
            ApiError::invalid(message, "Correct it, or search for plain text with -F.")
        })
    }

    fn globs(&self) -> Result<Override> {
        let mut builder = OverrideBuilder::new(".");
        let added = self.globs.iter().try_for_each(|glob| builder.add(glob).map(drop));
        added
            .and_then(|()| builder.build())
            .map_err(|it| ApiError::invalid(it, "Correct the glob."))
    }
}

struct Lines<'a> {
    matcher: &'a RegexMatcher,
    out: &'a Outlet<Limited<Line>>,
    path: PathBuf,
    /// How many more matches may be sent. None once there was one too many.
    left: Option<usize>,
}

impl Lines<'_> {
    fn send(&self, line: &[u8], number: Option<u64>, context: bool) -> io::Result<bool> {
        let mut text = line.strip_suffix(b"\n").unwrap_or(line);
        let partial = text.len() > MAX_TEXT_BYTES;
        if partial {
            let found = self.matcher.find(text).ok().flatten().map_or(0, |it| it.start());
            let start = found.saturating_sub(MAX_TEXT_BYTES / 4).min(text.len() - MAX_TEXT_BYTES);
            text = &text[start..][..MAX_TEXT_BYTES];
        }
        let (path, text) = (self.path.clone(), Bytes::copy_from_slice(text));
        let line = Line { path, number: number.unwrap_or(0), text, partial, context };
        self.out.send(Limited::Item(line)).map(|()| true).map_err(io::Error::other)
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.left = self.left.and_then(|left| left.checked_sub(1));
        match self.left {
            Some(_) => self.send(found.bytes(), found.line_number(), false),
            None => self.out.send(Limited::Truncated).map(|()| false).map_err(io::Error::other),
        }
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        self.send(near.bytes(), near.line_number(), true)
    }
}
