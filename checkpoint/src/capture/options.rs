//! What the caller of a capture knows about changes that `stat` does not show.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Tells a capture where it cannot rely on the stat cache or on inotify.
///
/// The default is for roots in which no file is mapped writable and no process is writing.
#[derive(Clone, Debug, Default)]
pub struct CaptureOptions {
    mapped_files: Vec<PathBuf>,
    writers_running_since: Option<Duration>,
    full_scan: bool,
}

impl CaptureOptions {
    /// Names the files that are mapped writable, because a write through a map may not change a
    /// file's times. They are read, under any of their names, by this capture and by the next one
    /// that does not name them.
    pub fn with_mapped_files(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { mapped_files: paths.into_iter().collect(), ..Self::default() }
    }

    /// Says that the writers keep running during the capture. `moment` must be before the mapped
    /// files were listed. A file that changed after it may also have been mapped after the listing,
    /// so the next capture reads it again.
    #[must_use]
    pub fn writers_running_since(self, moment: SystemTime) -> Self {
        let moment = moment.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { writers_running_since: Some(moment), ..self }
    }

    /// With `true`, the capture looks at every entry whatever inotify says, and stops watching.
    #[must_use]
    pub fn full_scan(self, full_scan: bool) -> Self {
        Self { full_scan, ..self }
    }

    pub(super) fn mapped_files(&self) -> &[PathBuf] {
        &self.mapped_files
    }

    /// The time that was given to [`Self::writers_running_since`], counted from 1970.
    pub(super) fn running_since(&self) -> Option<Duration> {
        self.writers_running_since
    }

    pub(super) fn is_full_scan(&self) -> bool {
        self.full_scan
    }
}
