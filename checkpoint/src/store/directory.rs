//! A store in a local directory. An object gets its name only once its bytes are on disk.

use std::fmt;
use std::fs::{self, DirBuilder, File, FileType};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::{Backend, Reply, is_scope_name, scope_order};
use crate::disk::{self, Stamp, descriptor_path};
use crate::threads::lock;

/// How long a folder's stamp is believed, since some network file systems never change it.
const SCOPES_LIFETIME: Duration = Duration::from_secs(1);

pub struct Directory {
    path: PathBuf,
    scopes: Arc<Mutex<Option<Scopes>>>,
}

/// The sorted scopes of the last folder listed. Without them each page would read all the names.
#[derive(Clone)]
struct Scopes {
    stamp: Stamp,
    read_at: Instant,
    names: Arc<[String]>,
}

impl fmt::Debug for Directory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Directory").field(&self.path).finish()
    }
}

impl Directory {
    pub async fn open(path: PathBuf) -> io::Result<Self> {
        let opening = blocking(move || {
            make_folder(&std::path::absolute(&path)?)?;
            Ok(Self { path: path.canonicalize()?, scopes: Arc::default() })
        });
        opening.await
    }

    /// Runs `work` on the path of `key`. A store that has gone is a failure, not an empty store.
    fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Reply<T> {
        let (store, path) = (self.path.clone(), self.path.join(key));
        blocking(move || {
            fs::metadata(store).map_err(io::Error::other)?;
            work(&path)
        })
    }
}

impl Backend for Directory {
    fn create(&self, key: String, parts: Vec<Bytes>) -> Reply<()> {
        self.at(&key, move |path| {
            let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
            make_folder(folder)?;
            publish(folder, path, &parts)?;
            File::open(folder)?.sync_all()
        })
    }

    fn read(&self, key: String, range: Range<u64>) -> Reply<Bytes> {
        self.at(&key, move |path| {
            let mut file = File::open(path)?;
            let length = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(length).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        })
    }

    fn list(&self, folder: String) -> Reply<Vec<String>> {
        self.at(&folder, |path| names(path, FileType::is_file))
    }

    fn folders(&self, folder: String, after: Option<String>, limit: usize) -> Reply<Vec<String>> {
        let last = self.scopes.clone();
        self.at(&folder, move |path| {
            let names = scopes(path, &last)?;
            let is_past = |name: &String| after.iter().any(|it| scope_order(name, it).is_le());
            Ok(names[names.partition_point(is_past)..].iter().take(limit).cloned().collect())
        })
    }

    fn delete(&self, keys: Vec<String>) -> Reply<()> {
        self.at("", move |store| {
            keys.iter().try_for_each(|key| match fs::remove_file(store.join(key)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                other => other,
            })
        })
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Reply<T> {
    Box::pin(async { tokio::task::spawn_blocking(work).await? })
}

/// Creates a directory and its parents so that they survive a power cut.
fn make_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ if !path.is_dir() => Err(Errno::NOTDIR.into()),
        _ => File::open(parent)?.sync_all(),
    }
}

/// Writes a file that has no name, so that a crash leaves nothing, and then links it.
fn publish(folder: &Path, path: &Path, parts: &[Bytes]) -> io::Result<()> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = match rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR) {
        Err(Errno::OPNOTSUPP) => return publish_by_name(path, parts),
        other => File::from(other?),
    };
    write(&file, parts)?;
    Ok(rustix::fs::linkat(CWD, descriptor_path(&file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// For file systems without unnamed files, such as NFS. What a crash leaves is collected.
fn publish_by_name(path: &Path, parts: &[Bytes]) -> io::Result<()> {
    let unique = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    let partial = path.with_added_extension(format!("{unique:x}.partial"));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial)?;
    let published = write(&file, parts).and_then(|()| fs::hard_link(&partial, path));
    published.and(fs::remove_file(&partial))
}

fn write(mut file: &File, parts: &[Bytes]) -> io::Result<()> {
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.sync_all()
}

fn scopes(folder: &Path, last: &Mutex<Option<Scopes>>) -> io::Result<Arc<[String]>> {
    let since = disk::now();
    let stamp = rustix::fs::stat(folder).ok().and_then(|stat| Stamp::from(stat).settled(since));
    let holds = |it: &Scopes| Some(it.stamp) == stamp && it.read_at.elapsed() < SCOPES_LIFETIME;
    if let Some(last) = lock(last).clone().filter(holds) {
        return Ok(last.names);
    }
    let mut names = names(folder, FileType::is_dir)?;
    names.retain(|name| is_scope_name(name));
    names.sort_unstable_by(|a, b| scope_order(a, b));
    let names = Arc::<[String]>::from(names);
    *lock(last) =
        stamp.map(|stamp| Scopes { stamp, read_at: Instant::now(), names: names.clone() });
    Ok(names)
}

fn names(folder: &Path, wanted: fn(&FileType) -> bool) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry?;
        match entry.file_type() {
            Ok(kind) if wanted(&kind) => names.extend(entry.file_name().into_string()),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_are_read_again_only_when_their_folder_has_changed() {
        let (folder, last) = (tempfile::tempdir().unwrap(), Mutex::default());
        let list = || scopes(folder.path(), &last).unwrap();
        fs::create_dir(folder.path().join("b")).unwrap();
        let start = Instant::now();
        while !Arc::ptr_eq(&list(), &list()) {
            assert!(start.elapsed() < Duration::from_secs(60), "the names are never kept");
        }
        fs::create_dir(folder.path().join("a")).unwrap();
        assert_eq!(*list(), ["a", "b"]);
    }

    #[test]
    fn publishing_by_name_is_create_only_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("object");
        publish_by_name(&path, &["first".into()]).unwrap();
        let error = publish_by_name(&path, &["second".into()]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(names(folder.path(), FileType::is_file).unwrap(), ["object"]);
    }
}
