//! Reads a checkpoint's files, with the session frozen for as short a time as it can.

use std::time::{Duration, SystemTime};

use agentd_checkpoint::{CaptureOptions, StatCache, Transaction, Tree};
use agentd_types::Result;
use tokio::time::Instant;

use super::save::Source;
use crate::process::{FreezeGuard, Sandbox};

#[derive(Default)]
pub struct Freeze {
    pub held: Option<(FreezeGuard, Instant)>,
    lasted: Duration,
}

impl Freeze {
    /// Returns what a capture must know of the stopped processes.
    async fn begin(&mut self, sandbox: &Sandbox) -> Result<CaptureOptions> {
        let since = Instant::now();
        let (frozen, _) = self.held.insert((sandbox.freeze().await?, since));
        Ok(CaptureOptions::with_mapped_files(frozen.mapped_writable().iter().cloned()))
    }

    fn end(&mut self) {
        self.lasted = self.duration();
        self.held = None;
    }

    /// All the time spent frozen so far.
    pub fn duration(&self) -> Duration {
        self.lasted + self.held.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}

pub async fn capture(
    draft: &mut Transaction,
    source: Source,
    cache: &StatCache,
    freeze: &mut Freeze,
) -> Result<Tree> {
    match source {
        Source::Tree(tree) => Ok(tree),
        // The files may be deleted after a session's last checkpoint, so that one takes nothing on
        // the word of the watches.
        Source::Still(roots) => {
            Ok(draft.capture(&roots, cache, &CaptureOptions::default().full_scan(true)).await?)
        }
        Source::Running { roots, sandbox, stay_frozen } => {
            // Most turns change so little that one pass, frozen, is all it takes.
            let mut tree = None;
            let is_last = stay_frozen;
            if roots
                .iter()
                .all(|root| cache.contains(root) && (is_last || !cache.is_watch_pending(root)))
            {
                let hint = freeze.begin(&sandbox).await?.full_scan(is_last);
                tree = draft.capture_if_quick(&roots, cache, &hint).await?;
            }
            let tree = match tree {
                Some(tree) => tree,
                None => {
                    freeze.end();
                    // This pass does the reading and uploading and sets the watches, and leaves
                    // little for the next.
                    let since = SystemTime::now();
                    let hint = CaptureOptions::with_mapped_files(sandbox.mapped_writable().await?)
                        .writers_running_since(since);
                    draft.capture(&roots, cache, &hint.full_scan(is_last)).await?;
                    let hint = freeze.begin(&sandbox).await?.full_scan(is_last);
                    draft.capture(&roots, cache, &hint).await?
                }
            };
            if !stay_frozen {
                freeze.end();
            }
            Ok(tree)
        }
    }
}
