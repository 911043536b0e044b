//! Visits what a directory holds, depth first and by name, without following links.

use std::{ffi::OsString, io, path::PathBuf, vec};

use agentd_types::Result;

use super::{
    error::{cannot, has_gone, is_out_of_reach},
    folder::{Entry, Handle},
    ignored::Ignored,
    tree::{Place, Tree, check_depth},
};

/// How much of a directory a call covers.
#[derive(Clone, Copy)]
pub struct Scope {
    /// How many levels. None is all.
    pub depth: Option<usize>,
    pub skip_ignored: bool,
}

impl Scope {
    pub(super) fn ignored(self, place: &Place) -> Ignored {
        if self.skip_ignored { Ignored::above(place) } else { Ignored::default() }
    }
}

pub struct Found {
    pub folder: Handle,
    pub name: OsString,
    pub entry: Entry,
}

pub struct Walk<'a> {
    tree: &'a Tree,
    depth: Option<usize>,
    may_pass: fn(&io::Error) -> bool,
    levels: Vec<Level>,
    /// The directory that was found last, and is entered next.
    next_level: Option<OsString>,
}

struct Level {
    folder: Handle,
    path: PathBuf,
    names: vec::IntoIter<OsString>,
    ignored: Ignored,
}

impl<'a> Walk<'a> {
    /// It passes over what it may not read.
    pub fn new(tree: &'a Tree, place: &Place, scope: Scope) -> Result<Self> {
        let top = Level::new(place.enter()?, place.path.clone(), &scope.ignored(place));
        let levels = vec![top.map_err(cannot("list", &place.path))?];
        Ok(Self { tree, depth: scope.depth, may_pass: is_out_of_reach, levels, next_level: None })
    }

    /// Makes it fail on what it may not read.
    pub fn complete(self) -> Self {
        Self { may_pass: has_gone, ..self }
    }

    /// Leaves out what the directory that was just found holds.
    pub fn prune(&mut self) {
        self.next_level = None;
    }

    pub fn next(&mut self) -> Result<Option<Found>> {
        self.descend()?;
        loop {
            // A workspace that is being deleted must not pass for a smaller one.
            self.tree.check_running()?;
            let has_room = self.depth.is_none_or(|depth| self.levels.len() < depth);
            let Some(level) = self.levels.last_mut() else { return Ok(None) };
            let Some(name) = level.names.next() else {
                self.levels.pop();
                continue;
            };
            let path = level.path.join(&name);
            let info = match level.folder.stat(&name) {
                Err(error) if (self.may_pass)(&error) => continue,
                found => found.map_err(cannot("read", &path))?,
            };
            if !level.ignored.has(&path, info.is_directory()) {
                self.next_level = (info.is_directory() && has_room).then(|| name.clone());
                let (folder, entry) = (level.folder.clone(), Entry { path, info });
                return Ok(Some(Found { folder, name, entry }));
            }
        }
    }

    fn descend(&mut self) -> Result<()> {
        let Some((name, level)) = self.next_level.take().zip(self.levels.last()) else {
            return Ok(());
        };
        check_depth(self.levels.len())?;
        let path = level.path.join(&name);
        match level.folder.enter(&name).and_then(|it| Level::new(it, path.clone(), &level.ignored))
        {
            Err(error) if (self.may_pass)(&error) => {}
            below => self.levels.push(below.map_err(cannot("list", &path))?),
        }
        Ok(())
    }
}

impl Level {
    fn new(folder: Handle, path: PathBuf, above: &Ignored) -> io::Result<Self> {
        let (names, ignored) = (folder.names()?.into_iter(), above.within(&folder, &path));
        Ok(Self { folder, path, names, ignored })
    }
}
