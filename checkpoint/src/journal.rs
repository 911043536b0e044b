//! A sequence of records that one writer at a time can extend.
//!
//! A writer appends by creating the next number. That alone does not fence it, because trimming
//! frees old numbers, so a record counts only once a listing shows it to be the highest.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::format::id::random;
use crate::format::record::{MAX_RECORD, Record, WriterId};
use crate::store::{Creation, Folder};
use crate::threads::{blocking, lock};
use crate::{Error, Result, Store};

/// The newest records stay, so that a reader seldom loses a race with a trim.
const KEPT_RECORDS: u64 = 4;
/// A trim waits until it has this many records to delete.
const TRIM_BATCH: usize = 8;
/// How often a reader starts again when the highest record is trimmed under it.
const HEAD_ATTEMPTS: usize = 8;
/// A store that has just failed a write gets only this long to show whether it landed.
const READ_BACK_TIMEOUT: Duration = Duration::from_secs(2);
const NAME_DIGITS: usize = 20;

/// The position of a record in its journal. The first is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecordNumber(u64);

impl RecordNumber {
    /// The position as a number.
    pub fn get(self) -> u64 {
        self.0
    }

    fn name(self) -> String {
        format!("{:0NAME_DIGITS$}", self.0)
    }

    /// The number in the name of a record, or of the partial file that a crash left of one.
    fn starting(name: &str) -> Option<Self> {
        let digits = name.get(..NAME_DIGITS)?;
        digits.parse().ok().map(Self).filter(|number| number.name() == digits)
    }

    fn highest(names: &[String]) -> Option<Self> {
        let records = names.iter().filter(|name| name.len() == NAME_DIGITS);
        records.filter_map(|name| Self::starting(name)).max()
    }
}

impl fmt::Display for RecordNumber {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One reader and writer of the journal in a scope.
#[derive(Debug)]
pub struct Journal {
    store: Store,
    /// In every record that this writer makes, so that it can recognise them.
    writer: Option<WriterId>,
    /// The record to append after.
    position: RecordNumber,
    fenced: bool,
    /// The listing that confirmed the record at `position`, less what has been trimmed since.
    confirmed: Mutex<Vec<String>>,
}

impl Journal {
    /// A writer that takes the journal to be empty until it calls [`head`](Self::head).
    pub fn new(store: Store) -> Self {
        let confirmed = Mutex::default();
        Self { store, writer: None, position: RecordNumber(0), fenced: false, confirmed }
    }

    /// Reads the highest record, and makes it the one to append after.
    pub async fn head(&mut self) -> Result<Option<(RecordNumber, Bytes)>> {
        let mut attempts = 1;
        let head = loop {
            let names = self.store.list(Folder::Journal).await?;
            let Some(number) = RecordNumber::highest(&names) else { break None };
            match self.read(number).await {
                Err(Error::Missing { .. }) if attempts < HEAD_ATTEMPTS => attempts += 1,
                payload => break Some((number, payload?)),
            }
        };
        self.position = head.as_ref().map_or(RecordNumber(0), |(number, _)| *number);
        self.fenced = false;
        lock(&self.confirmed).clear();
        Ok(head)
    }

    /// The payload of a record.
    pub async fn read(&self, number: RecordNumber) -> Result<Bytes> {
        Ok(self.record(number).await?.payload)
    }

    /// Appends up to 8 MiB, and returns once the record is durable and known to be the highest.
    ///
    /// After [`Error::Unavailable`] or a cancellation the record may exist all the same, and the
    /// next append then follows it. After [`Error::Fenced`] every append fails until
    /// [`head`](Self::head) is called.
    pub async fn append(&mut self, payload: Bytes) -> Result<RecordNumber> {
        if self.fenced {
            return Err(Error::Fenced);
        }
        lock(&self.confirmed).clear();
        let appended = self.create_and_confirm(payload).await;
        self.fenced = matches!(appended, Err(Error::Fenced));
        appended
    }

    /// Deletes old records other than those in `keep`. It asks nothing of the store unless the
    /// last append was confirmed and a batch of records has built up.
    pub async fn trim(&self, keep: &[RecordNumber]) -> Result<()> {
        let mut keep = keep.to_vec();
        keep.sort_unstable();
        let is_old = |name: &String| {
            RecordNumber::starting(name).is_some_and(|number| {
                self.position.0.saturating_sub(number.0) >= KEPT_RECORDS
                    && keep.binary_search(&number).is_err()
            })
        };
        let old: Vec<_> =
            lock(&self.confirmed).iter().filter(|name| is_old(name)).cloned().collect();
        if old.len() >= TRIM_BATCH {
            self.store.delete(Folder::Journal, &old).await?;
            lock(&self.confirmed).retain(|name| !is_old(name));
        }
        Ok(())
    }

    /// Deletes everything in the scope but the highest record. It is safe to repeat.
    pub async fn erase(&self) -> Result<()> {
        self.store.delete(Folder::Data, &self.store.list(Folder::Data).await?).await?;
        let mut names = self.store.list(Folder::Journal).await?;
        let highest = RecordNumber::highest(&names).map(RecordNumber::name);
        names.retain(|name| Some(name) != highest.as_ref());
        self.store.delete(Folder::Journal, &names).await
    }

    async fn create_and_confirm(&mut self, payload: Bytes) -> Result<RecordNumber> {
        let writer = match self.writer {
            Some(writer) => writer,
            None => *self.writer.insert(random()?),
        };
        let nonce = random()?;
        loop {
            let next = self.position.0.checked_add(1);
            let number = next.ok_or(Error::Limit { what: "journal records", limit: u64::MAX })?;
            let record = Record { number, writer, nonce, payload: payload.clone() };
            let is_this_one = self.create(record).await?;
            self.position = RecordNumber(number);
            if is_this_one {
                break;
            }
        }
        let names = self.store.list(Folder::Journal).await?;
        if RecordNumber::highest(&names) != Some(self.position) {
            return Err(Error::Fenced);
        }
        *lock(&self.confirmed) = names;
        Ok(self.position)
    }

    /// Whether the number holds this record (true) or an earlier one of this writer's (false).
    async fn create(&self, record: Record) -> Result<bool> {
        let (number, writer, nonce) = (RecordNumber(record.number), record.writer, record.nonce);
        let (cipher, place) =
            (self.store.cipher().clone(), self.store.key(Folder::Journal, &number.name()));
        let object = blocking(move || record.encode(&cipher, &place)).await?;
        let created = self.store.create(Folder::Journal, &number.name(), vec![object]).await;
        let (found, failure) = match created {
            Ok(Creation::Created) => return Ok(true),
            Ok(Creation::Taken) => (self.record(number).await, Error::Fenced),
            Err(error) => match timeout(READ_BACK_TIMEOUT, self.record(number)).await {
                Ok(found) => (found, error),
                Err(_) => return Err(error),
            },
        };
        match found {
            Ok(found) if found.writer == writer => Ok(found.nonce == nonce),
            Ok(_) => Err(Error::Fenced),
            Err(Error::Missing { .. }) => Err(failure),
            Err(error) => Err(error),
        }
    }

    async fn record(&self, number: RecordNumber) -> Result<Record> {
        let (store, name) = (self.store.clone(), number.name());
        let object = store.read(Folder::Journal, &name, 0..MAX_RECORD).await?;
        blocking(move || {
            Record::decode(&object, number.0, store.cipher(), &store.key(Folder::Journal, &name))
                .map_err(|fault| store.damaged(Folder::Journal, &name, fault))
        })
        .await
    }
}
