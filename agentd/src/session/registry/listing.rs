//! Lists the store's sessions a page at a time, and lets those that ended long ago expire.

use std::{collections::BTreeSet, time::Duration};

use agentd_types::{ErrorCode, Mode, Result, SessionRef, State};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Filter, Registry};
use crate::session::{Command, Status, command::Reply, journal::stored::Stored};

/// How many journals are read at once.
const CONCURRENCY: usize = 16;
/// How long after its end a session is destroyed.
const ENDED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Page {
    pub sessions: Vec<Status>,
    /// Where the next page starts.
    pub next: Option<String>,
    /// The filter's prefix is a session's reference, or was.
    pub prefix_is_whole: bool,
}

impl Registry {
    /// Looks at up to `limit` sessions whose references follow `after`.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<&str>,
        limit: usize,
        may_expire: bool,
    ) -> Result<Page> {
        let (prefix, tasks) = (filter.prefix.as_str(), self.tasks());
        // The store lists what follows a name, so the prefix itself is looked up apart.
        let whole = match prefix.parse::<SessionRef>() {
            Ok(it) if after.is_none() && (tasks.contains(&it) || self.was_used(&it).await?) => {
                Some(it)
            }
            _ => None,
        };
        let limit = limit.saturating_sub(usize::from(whole.is_some()));
        let after = after.max(Some(prefix).filter(|it| it.parse::<SessionRef>().is_ok()));
        let mut names = match limit {
            0 => Vec::new(),
            _ => self.host().store.list_prefixes(after, limit).await?,
        };
        let last = names.last().map(String::as_str).or(after);
        let next = last
            .filter(|last| names.len() == limit && (*last < prefix || last.starts_with(prefix)))
            .map(str::to_owned);
        // A session with --no-session is only here.
        let is_on_page =
            |name: &str| Some(name) > after && next.as_deref().is_none_or(|last| name <= last);
        names.extend(tasks.iter().map(SessionRef::to_string).filter(|name| is_on_page(name)));
        names.retain(|name| name.starts_with(prefix));

        let prefix_is_whole = whole.is_some();
        let references: BTreeSet<SessionRef> =
            names.iter().filter_map(|name| name.parse().ok()).chain(whole).collect();
        let reads = stream::iter(references).map(|reference| self.listed(reference, may_expire));
        let found: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
        let sessions = found.into_iter().flatten().filter(|it| filter.selects(it)).collect();
        Ok(Page { sessions, next, prefix_is_whole })
    }

    async fn was_used(&self, reference: &SessionRef) -> Result<bool> {
        match Stored::find(self.host(), reference).await {
            Err(failure) if failure.code == ErrorCode::CheckpointCorrupt => Ok(true),
            found => Ok(found?.is_some()),
        }
    }

    /// Ended sessions expire here, because no daemon scans the store of its own accord.
    async fn listed(&self, reference: SessionRef, may_expire: bool) -> Result<Option<Status>> {
        match self.get(&reference).await {
            Ok(status) if may_expire && has_expired(&status) => {
                self.post(&reference, Command::Destroy(Reply::channel().0)).ok();
                Ok(None)
            }
            Ok(status) => Ok(Some(status)),
            Err(failure) if failure.code == ErrorCode::SessionNotFound => Ok(None),
            Err(failure) if failure.code == ErrorCode::CheckpointCorrupt => {
                tracing::warn!(session = %reference, %failure, "left out of the list");
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }
}

/// A crashed session that can be woken is kept like a sleeping one.
fn has_expired(Status { summary, owner, .. }: &Status) -> bool {
    let is_over = summary.state == State::Exited
        || (summary.state == State::Failed && summary.mode != Mode::Rpc);
    let ended_at = summary.state_since.unwrap_or(summary.last_activity_at);
    is_over && owner.is_none() && ended_at.elapsed().is_ok_and(|age| age > ENDED_LIFETIME)
}

#[cfg(test)]
mod tests {
    use std::time::{SystemTime, UNIX_EPOCH};

    use serde_json::json;

    use super::*;
    use crate::session::journal::record::Record;

    #[test]
    fn a_session_expires_by_the_time_of_its_end_however_long_it_was_quiet_before() {
        let ended_at = |time: SystemTime| {
            let summary = json!({
                "state": "exited", "mode": "rpc", "agent": "plain",
                "workspace": { "path": "/w", "managed": true, "restoring": false },
                "variables": [], "ambient_variables": [],
                "created_at": UNIX_EPOCH, "last_activity_at": UNIX_EPOCH, "state_since": time,
            });
            let record = Record::first(serde_json::from_value(summary).unwrap());
            Status::of(SessionRef::random().unwrap(), &record)
        };
        assert!(!has_expired(&ended_at(SystemTime::now())));
        assert!(has_expired(&ended_at(SystemTime::now() - 2 * ENDED_LIFETIME)));
    }
}
