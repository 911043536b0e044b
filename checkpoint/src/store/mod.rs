//! Named, immutable objects: create-only put, get, list and delete.

mod directory;
#[cfg(test)]
pub mod faulty;
mod key;
mod s3;

use std::cmp::Ordering;
use std::ffi::OsString;
use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub use self::key::EncryptionKey;
use crate::format::{Malformed, cipher::Cipher};
use crate::{Error, Result};

const MAX_SCOPE_NAME: usize = 255;

type Reply<T> = BoxFuture<'static, io::Result<T>>;

/// What a kind of store provides. Keys and folders are relative paths joined by `/`.
trait Backend: Debug + Send + Sync {
    /// Writes an object whole and durably, or fails with `AlreadyExists`.
    fn create(&self, key: String, parts: Vec<Bytes>) -> Reply<()>;
    /// Reads as much of `range` as the object has, or fails with `NotFound`.
    fn read(&self, key: String, range: Range<u64>) -> Reply<Bytes>;
    /// The names of the objects in a folder, in any order.
    fn list(&self, folder: String) -> Reply<Vec<String>>;
    /// The first names of the folders in a folder that sort after `after`.
    fn folders(&self, folder: String, after: Option<String>, limit: usize) -> Reply<Vec<String>>;
    /// Deletes those of the objects that exist.
    fn delete(&self, keys: Vec<String>) -> Reply<()>;
    /// Where the objects are, if they are local files.
    fn directory(&self) -> Option<&Path>;
}

/// The two folders of a scope.
#[derive(Clone, Copy)]
pub enum Folder {
    Journal,
    /// Packs and manifests share a folder, so that one listing finds all garbage.
    Data,
}

/// How a create-only write ended.
#[derive(PartialEq)]
pub enum Creation {
    Created,
    Taken,
}

/// A place that holds journals and checkpoints, or one scope of it.
#[derive(Clone, Debug)]
pub struct Store {
    backend: Arc<dyn Backend>,
    scopes: Arc<[String]>,
    cipher: Cipher,
}

impl Store {
    /// Opens the store at `s3://BUCKET/PREFIX`, a path or a `file://` path. A missing directory is
    /// created, private to its owner. S3 is set up by the `AWS_*` variables of the process.
    pub async fn open(location: &str) -> Result<Self> {
        let text = |(name, value): (OsString, OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::open_with(location, env::vars_os().filter_map(text).collect()).await
    }

    /// Like [`open`](Self::open), with these variables in place of those of the process.
    pub async fn open_with(location: &str, variables: Vec<(String, String)>) -> Result<Self> {
        let backend: Arc<dyn Backend> = match location
            .split_once("://")
            .unwrap_or(("file", location))
        {
            ("s3", bucket) => Arc::new(s3::S3::open(bucket, s3::Variables::new(variables)).await?),
            ("file", path) if !path.is_empty() => {
                let unavailable = |cause| Error::Unavailable { object: path.to_owned(), cause };
                Arc::new(directory::Directory::open(path.into()).await.map_err(unavailable)?)
            }
            (scheme, _) => {
                return Err(Error::invalid(format!(
                    "cannot use this {scheme}:// location as a store; give a directory or \
                     s3://BUCKET/PREFIX"
                )));
            }
        };
        Ok(Self { backend, scopes: Arc::default(), cipher: Cipher::default() })
    }

    /// The same store, in which all that is written is encrypted and all that is read must be.
    #[must_use]
    pub fn with_key(self, key: EncryptionKey) -> Self {
        Self { cipher: key.0, ..self }
    }

    pub(crate) fn cipher(&self) -> &Cipher {
        &self.cipher
    }

    /// The directory of the whole store, if it is local.
    pub fn directory(&self) -> Option<&Path> {
        self.backend.directory()
    }

    /// The part of the store under `name`, which exists once it is written to. Every operation
    /// on it fails unless the name is made of ASCII letters, digits, `_` and `-`.
    pub fn with_prefix(&self, name: &str) -> Self {
        let scopes = self.scopes.iter().cloned().chain([name.to_owned()]).collect();
        Self { scopes, ..self.clone() }
    }

    /// Up to `limit` names of scopes in this one that sort after `after`, in order. A name sorts
    /// as if it ended with `/`.
    pub async fn list_prefixes(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let prefix = self.prefix()?;
        let reply = self.backend.folders(prefix.clone(), after.map(str::to_owned), limit);
        reply.await.map_err(|cause| Error::Unavailable { object: prefix, cause })
    }

    pub(crate) async fn create(
        &self,
        folder: Folder,
        name: &str,
        parts: Vec<Bytes>,
    ) -> Result<Creation> {
        let object = self.checked_key(folder, name)?;
        match self.backend.create(object.clone(), parts).await {
            Ok(()) => Ok(Creation::Created),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(Creation::Taken),
            Err(cause) => Err(Error::Unavailable { object, cause }),
        }
    }

    /// Reads as much of `range` as the object has.
    pub(crate) async fn read(
        &self,
        folder: Folder,
        name: &str,
        range: Range<u64>,
    ) -> Result<Bytes> {
        let object = self.checked_key(folder, name)?;
        self.backend.read(object.clone(), range).await.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::Missing { object },
            _ => Error::Unavailable { object, cause },
        })
    }

    pub(crate) async fn list(&self, folder: Folder) -> Result<Vec<String>> {
        let object = self.checked_key(folder, "")?;
        self.backend
            .list(object.clone())
            .await
            .map_err(|cause| Error::Unavailable { object, cause })
    }

    pub(crate) async fn delete(&self, folder: Folder, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let object = self.checked_key(folder, "")?;
        let keys = names.iter().map(|name| format!("{object}{name}")).collect();
        self.backend.delete(keys).await.map_err(|cause| Error::Unavailable { object, cause })
    }

    /// The error for an object that could not be decoded.
    pub(crate) fn damaged(&self, folder: Folder, name: &str, fault: Malformed) -> Error {
        let object = self.key(folder, name);
        match fault {
            Malformed::Damaged(reason) => Error::Corrupt { object, reason },
            Malformed::Key(kind) => Error::KeyMismatch { object, kind },
            Malformed::Unsupported => Error::Unsupported { object },
        }
    }

    /// The full name of an object.
    pub(crate) fn key(&self, folder: Folder, name: &str) -> String {
        let folder = match folder {
            Folder::Journal => "journal",
            Folder::Data => "data",
        };
        let parts: Vec<&str> =
            self.scopes.iter().map(String::as_str).chain([folder, name]).collect();
        parts.join("/")
    }

    fn checked_key(&self, folder: Folder, name: &str) -> Result<String> {
        self.prefix().map(|_| self.key(folder, name))
    }

    fn prefix(&self) -> Result<String> {
        match self.scopes.iter().find(|name| !is_scope_name(name)) {
            None => Ok(self.scopes.iter().flat_map(|name| [name, "/"]).collect()),
            Some(name) => Err(Error::invalid(format!(
                "{name:?} cannot name a part of the store; use letters, digits, '_' and '-'"
            ))),
        }
    }
}

/// The order in which S3 lists folders.
fn scope_order(one: &str, other: &str) -> Ordering {
    one.bytes().chain(*b"/").cmp(other.bytes().chain(*b"/"))
}

fn is_scope_name(name: &str) -> bool {
    (1..=MAX_SCOPE_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
