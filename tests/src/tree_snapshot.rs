//! A bit-for-bit description of a directory, made without any of the code under test.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

#[derive(Debug, PartialEq)]
struct FileSnapshot {
    /// The type and the permissions, in octal.
    mode: String,
    modified: SystemTime,
    contents: Option<blake3::Hash>,
    link_target: Option<PathBuf>,
    /// The first path that has the same inode. All the hard links to one file share it.
    first_name: PathBuf,
}

/// The contents, modes, link targets, hard links and modification times under a directory.
#[derive(Debug, Default, PartialEq)]
pub struct TreeSnapshot {
    entries: BTreeMap<PathBuf, FileSnapshot>,
}

impl TreeSnapshot {
    /// Describes `root` and all below it. No link is followed.
    #[track_caller]
    pub fn of(root: &Path) -> Self {
        let mut tree = Self::default();
        match tree.add(root, Path::new("."), &mut HashMap::new()) {
            Ok(()) => tree,
            Err(error) => panic!("cannot read the tree at {}: {error}", root.display()),
        }
    }

    /// Asserts that `root` is exactly this tree, and lists every difference if it is not.
    #[track_caller]
    pub fn assert_is_at(&self, root: &Path) {
        let found = Self::of(root);
        let paths: BTreeSet<_> = self.entries.keys().chain(found.entries.keys()).collect();
        let differences: String = paths
            .into_iter()
            .map(|path| (path, self.entries.get(path), found.entries.get(path)))
            .filter(|(_, expected, found)| expected != found)
            .map(|(path, expected, found)| format!("\n{path:?}\n  - {expected:?}\n  + {found:?}"))
            .collect();
        assert!(differences.is_empty(), "{} differs:{differences}", root.display());
    }

    fn add(
        &mut self,
        root: &Path,
        name: &Path,
        first_names: &mut HashMap<u64, PathBuf>,
    ) -> io::Result<()> {
        let path = root.join(name);
        let metadata = fs::symlink_metadata(&path)?;
        let contents = metadata.is_file().then(|| fs::read(&path)).transpose()?;
        let entry = FileSnapshot {
            mode: format!("{:o}", metadata.mode()),
            modified: metadata.modified()?,
            contents: contents.as_deref().map(blake3::hash),
            link_target: metadata.is_symlink().then(|| fs::read_link(&path)).transpose()?,
            first_name: first_names.entry(metadata.ino()).or_insert_with(|| name.into()).clone(),
        };
        self.entries.insert(name.to_owned(), entry);

        if metadata.is_dir() {
            let children = fs::read_dir(&path)?.map(|child| Ok(child?.file_name()));
            for child in children.collect::<io::Result<BTreeSet<_>>>()? {
                self.add(root, &name.join(child), first_names)?;
            }
        }
        Ok(())
    }
}
