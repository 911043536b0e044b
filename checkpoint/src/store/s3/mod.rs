//! A store in an S3 bucket. It needs create-only put, ranged get, list and delete, and no more.

mod fault;
mod retry;
mod settings;
mod transport;

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::{fmt, iter};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as ObjectPath;
use object_store::{ListResult, ObjectStore, ObjectStoreExt, PutMode};

pub use self::settings::Variables;
use self::{fault::Fault, settings::Location};
use super::{Backend, Reply, is_scope_name, scope_order};
use crate::threads::blocking;
use crate::{Error, Result};

/// An object at the top of the store, which every opener tries to create again.
const PROBE: &str = "create-only.probe";
/// The most names that S3 gives in one answer.
const PAGE_SIZE: usize = 1000;
/// Ends a listing that a faulty server would continue for ever.
const MAX_PAGES: usize = 10_000;

#[derive(Clone)]
pub struct S3 {
    client: AmazonS3,
    /// Empty, or ends with `/`.
    prefix: String,
}

impl S3 {
    /// Opens `BUCKET/PREFIX`, and checks that it can fence a writer.
    pub async fn open(location: &str, variables: Variables) -> Result<Self> {
        let Location { bucket, prefix } = Location::parse(location)?;
        let object = format!("s3://{location}");
        let client = blocking(move || variables.client(&bucket)).await?;
        let store = Self { client, prefix };
        for _ in 0..2 {
            match store.create(PROBE.into(), vec![Bytes::from_static(b"agentd\n")]).await {
                Ok(()) => {}
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(store),
                Err(cause) => return Err(Error::Unavailable { object, cause }),
            }
        }
        Err(Error::invalid(format!(
            "{object} ignores create-only writes (If-None-Match), so two daemons could both write \
             one session; use a store that honours them"
        )))
    }

    fn path(&self, key: &str) -> io::Result<ObjectPath> {
        ObjectPath::parse(format!("{}{key}", self.prefix)).map_err(io::Error::other)
    }

    /// Lists one level of a folder from `start` on, until `pick` has found `limit` names.
    fn names(
        &self,
        folder: String,
        start: Option<String>,
        limit: usize,
        pick: fn(ListResult) -> Vec<String>,
    ) -> Reply<Vec<String>> {
        let (client, folder) = (self.client.clone(), format!("{}{folder}", self.prefix));
        Box::pin(async move {
            let (mut names, mut page_token) = (Vec::new(), None);
            for _ in 0..MAX_PAGES {
                let options = PaginatedListOptions {
                    offset: start.as_ref().map(|start| format!("{folder}{start}")),
                    delimiter: Some("/".into()),
                    // One more, because the probe may be among them.
                    max_keys: Some((limit - names.len()).saturating_add(1).min(PAGE_SIZE)),
                    page_token,
                    ..Default::default()
                };
                let page = client.list_paginated(Some(&folder), options).await.map_err(cause)?;
                names.extend(pick(page.result));
                // Some servers end a listing with an empty token, which would start it again.
                page_token = page.page_token.filter(|token| !token.is_empty());
                if page_token.is_none() || names.len() >= limit {
                    names.truncate(limit);
                    return Ok(names);
                }
            }
            Err(io::Error::other(format!("the listing has more than {MAX_PAGES} pages")))
        })
    }
}

impl Backend for S3 {
    fn create(&self, key: String, parts: Vec<Bytes>) -> Reply<()> {
        let (client, path) = (self.client.clone(), self.path(&key));
        Box::pin(async move {
            let (path, payload) = (path?, parts.into_iter().collect());
            // Signing hashes the whole payload, which takes too long for a worker of the runtime.
            let put = async move { client.put_opts(&path, payload, PutMode::Create.into()).await };
            started_off_the_runtime(put).await?.map(drop).map_err(cause)
        })
    }

    fn read(&self, key: String, range: Range<u64>) -> Reply<Bytes> {
        let (client, path) = (self.client.clone(), self.path(&key));
        Box::pin(async move {
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            match client.get_range(&path?, range).await.map_err(cause) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Bytes::new()),
                other => other,
            }
        })
    }

    fn list(&self, folder: String) -> Reply<Vec<String>> {
        self.names(folder, None, usize::MAX, |page| {
            let names = page.objects.iter().filter_map(|object| object.location.filename());
            names.map(str::to_owned).collect()
        })
    }

    fn folders(&self, folder: String, after: Option<String>, limit: usize) -> Reply<Vec<String>> {
        // `0` is the character after `/`, so this skips everything in the folder `after`.
        self.names(folder, after.map(|after| after + "0"), limit, |page| {
            let names = page.common_prefixes.iter().filter_map(ObjectPath::filename);
            let mut names: Vec<_> =
                names.filter(|name| is_scope_name(name)).map(str::to_owned).collect();
            names.sort_unstable_by(|a, b| scope_order(a, b));
            names
        })
    }

    fn delete(&self, keys: Vec<String>) -> Reply<()> {
        let paths: io::Result<Vec<_>> = keys.iter().map(|key| self.path(key)).collect();
        let client = self.client.clone();
        Box::pin(async move {
            let deleted = client.delete_stream(stream::iter(paths?).map(Ok).boxed());
            deleted.map_ok(drop).try_collect().await.map_err(cause)
        })
    }

    fn directory(&self) -> Option<&Path> {
        None
    }
}

/// The client's own `Debug` shows its settings.
impl fmt::Debug for S3 {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.client, self.prefix)
    }
}

/// Polls `work` once on a blocking thread, and from there on where it is awaited.
async fn started_off_the_runtime<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    let mut work = Box::pin(futures_util::future::maybe_done(work));
    let start = move || {
        futures_util::FutureExt::now_or_never(work.as_mut());
        work
    };
    let mut work = tokio::task::spawn_blocking(start).await?;
    work.as_mut().await;
    work.as_mut().take_output().ok_or_else(|| ErrorKind::Interrupted.into())
}

/// The transport's own account of a failure, which holds nothing that was sent.
fn cause(error: object_store::Error) -> io::Error {
    let mut causes = iter::successors(error.source(), |cause| (*cause).source());
    match causes.find_map(|cause| cause.downcast_ref::<Fault>()) {
        Some(fault) => io::Error::new(fault.kind(), fault.to_string()),
        None => io::Error::other(error.to_string()),
    }
}
