//! A value that is made from files, and made again when they change.
//!
//! The files are looked at on each use. That needs no timer, misses no way of replacing a file, and
//! applies a change to the very next call.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use agentd_types::{ApiError, Result};

use crate::disk::unblock;

/// The longest token, certificate or key file.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A file that changed less long ago could change again and keep its time.
const SETTLED: Duration = Duration::from_secs(2);

/// A file's device, inode and change time.
type Stamp = (u64, u64, Duration);

pub struct Source {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Makes the value from the files' contents and, after the first time, the last good value.
type Make<T> = Box<dyn Fn(&[Source], Option<&T>) -> Result<T> + Send>;

pub struct Reloading<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    what: &'static str,
    sources: Vec<Source>,
    /// A pipe, as from `<(...)`, can be read only once.
    is_fixed: Vec<bool>,
    /// Those of the files as they were last read, if all had settled.
    stamps: Option<Vec<Stamp>>,
    make: Make<T>,
    good: Arc<T>,
    /// What was last logged, so that one fault makes one line.
    fault: Option<ApiError>,
}

impl<T: Send + Sync + 'static> Reloading<T> {
    /// `what` names the value in the log.
    pub fn open(
        what: &'static str,
        paths: Vec<PathBuf>,
        make: impl Fn(&[Source], Option<&T>) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let is_fixed = paths.iter().map(|path| !path.is_file()).collect();
        let sources = paths.into_iter().map(|path| Ok(Source { bytes: read(&path)?, path }));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        let (good, make) = (Arc::new(make(&sources, None)?), Box::new(make));
        Ok(Self(Arc::new(Mutex::new(State {
            what,
            sources,
            is_fixed,
            stamps: None,
            make,
            good,
            fault: None,
        }))))
    }

    /// What the files say now, or the last good value if they are broken.
    pub async fn current(&self) -> Arc<T> {
        // A `stat` is made in place, since going to another thread would take far longer.
        if let Ok(state) = self.0.try_lock()
            && state.stamps.is_some()
            && state.stamps == state.settled_stamps()
        {
            return Arc::clone(&state.good);
        }
        let state = Arc::clone(&self.0);
        unblock(move || {
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            if let Err(fault) = state.refresh()
                && state.fault.as_ref() != Some(&fault)
            {
                tracing::warn!(%fault, fix = fault.fix, "keeping the last good {}", state.what);
                state.fault = Some(fault);
            }
            Arc::clone(&state.good)
        })
        .await
    }
}

impl<T> State<T> {
    fn settled_stamps(&self) -> Option<Vec<Stamp>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        let stamp = |source: &Source| {
            let file = fs::metadata(&source.path).ok()?;
            let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
            (changed + SETTLED < now).then(|| (file.dev(), file.ino(), changed))
        };
        self.sources.iter().map(stamp).collect()
    }

    fn refresh(&mut self) -> Result<()> {
        let stamps = self.settled_stamps();
        let mut changes = Vec::new();
        for (source, _) in self.sources.iter_mut().zip(&self.is_fixed).filter(|(_, fixed)| !**fixed)
        {
            let bytes = read(&source.path)?;
            if bytes != source.bytes {
                changes.push((source, bytes));
            }
        }
        if !changes.is_empty() {
            changes.into_iter().for_each(|(source, bytes)| source.bytes = bytes);
            self.good = Arc::new((self.make)(&self.sources, Some(&self.good))?);
            self.fault = None;
            tracing::info!("reloaded the {}", self.what);
        }
        self.stamps = stamps;
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let mut bytes = Vec::new();
        match File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 {
            ..=MAX_FILE_BYTES => {
                Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
            }
            _ => Err(io::Error::other("it is over 1 MiB")),
        }
    };
    read().map_err(|error| {
        let message = format!("cannot read {}: {error}", path.display());
        ApiError::invalid(message, "Check the path, and that the daemon's user may read it.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_has_settled_is_read_again_when_it_changes() {
        let directory = tempfile::tempdir().unwrap();
        let link = directory.path().join("link");
        let value = |target: &str| {
            fs::remove_file(&link).ok();
            std::os::unix::fs::symlink(target, &link).unwrap();
            fs::read(target).unwrap()
        };
        let first = value(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
        let reloading =
            Reloading::open("bytes", vec![link.clone()], |files, _| Ok(files[0].bytes.clone()));
        let reloading = reloading.unwrap();
        assert_eq!(*reloading.current().await, first);
        assert!(reloading.0.lock().unwrap().stamps.is_some());
        let second = value(concat!(env!("CARGO_MANIFEST_DIR"), "/src/main.rs"));
        assert_eq!(*reloading.current().await, second);
    }
}
