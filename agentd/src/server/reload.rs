//! A value that is made from files, and made again when they change.
//!
//! The files are read at each use. That needs no timer, misses no way of replacing a file, and
//! applies a change to the very next call.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    disk::unblock,
    failure::{Failure, Result},
};

/// The longest token, certificate or key file.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
    make: Make<T>,
    good: Arc<T>,
    /// What was last logged, so that one fault makes one line.
    fault: Option<Failure>,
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
        Ok(Self(Arc::new(Mutex::new(State { what, sources, is_fixed, make, good, fault: None }))))
    }

    /// What the files say now, or the last good value if they are broken.
    pub async fn current(&self) -> Arc<T> {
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
    fn refresh(&mut self) -> Result<()> {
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
        Failure::invalid(message, "Check the path, and that the daemon's user may read it.")
    })
}
