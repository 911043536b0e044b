//! A store that records its operations and fails chosen ones, and the tests that need it.

mod history;

use std::fs;
use std::sync::Mutex;

use super::*;
use crate::{CaptureOptions, History, Journal, ManifestId, Root, StatCache, Transaction};

#[derive(Debug, Default)]
struct Script {
    operations: Vec<&'static str>,
    /// The positions in `operations` that fail.
    failing: Range<usize>,
    /// Whether a failing operation takes effect, so that only its answer is lost.
    lands: bool,
}

#[derive(Debug)]
struct Faulty {
    inner: Arc<dyn Backend>,
    script: Mutex<Script>,
}

impl Faulty {
    async fn open(path: &Path) -> (Store, Arc<Self>) {
        let store = Store::open(path.to_str().unwrap()).await.unwrap();
        let faulty = Arc::new(Self { inner: store.backend, script: Mutex::default() });
        (Store { backend: faulty.clone(), ..store }, faulty)
    }

    /// Starts a new script, and returns the operations of the last.
    fn fail(&self, failing: Range<usize>, lands: bool) -> Vec<&'static str> {
        let script = Script { operations: Vec::new(), failing, lands };
        std::mem::replace(&mut *self.script.lock().unwrap(), script).operations
    }

    fn pass<T: Send + 'static>(&self, operation: &'static str, reply: Reply<T>) -> Reply<T> {
        let mut script = self.script.lock().unwrap();
        let (fails, lands) = (script.failing.contains(&script.operations.len()), script.lands);
        script.operations.push(operation);
        if !fails {
            return reply;
        }
        Box::pin(async move {
            if lands {
                reply.await.ok();
            }
            Err(io::ErrorKind::TimedOut.into())
        })
    }
}

impl Backend for Faulty {
    fn create(&self, key: String, parts: Vec<Bytes>) -> Reply<()> {
        self.pass("create", self.inner.create(key, parts))
    }
    fn read(&self, key: String, range: Range<u64>) -> Reply<Bytes> {
        self.pass("read", self.inner.read(key, range))
    }
    fn list(&self, folder: String) -> Reply<Vec<String>> {
        self.pass("list", self.inner.list(folder))
    }
    fn folders(&self, folder: String, after: Option<String>, limit: usize) -> Reply<Vec<String>> {
        self.pass("folders", self.inner.folders(folder, after, limit))
    }
    fn delete(&self, keys: Vec<String>) -> Reply<()> {
        self.pass("delete", self.inner.delete(keys))
    }
    fn directory(&self) -> Option<&Path> {
        self.inner.directory()
    }
}

async fn commit(
    history: &mut History,
    journal: &mut Journal,
    path: &Path,
    cache: &StatCache,
) -> Result<()> {
    let mut draft = Transaction::begin(&history);
    let tree = draft.capture(&[Root::new("work", path)], cache, &CaptureOptions::default()).await?;
    let id = draft.add_checkpoint(tree, None, Bytes::new())?;
    draft.set_resume_checkpoint(&id)?;
    let sealed = draft.prepare(1).await?;
    journal.append(sealed.history.manifest_id().unwrap().to_string().into()).await?;
    *history = sealed.history;
    sealed.garbage.delete().await
}

async fn wake(store: &Store, path: &Path) -> Result<()> {
    let (_, payload) = Journal::new(store.clone()).head().await?.unwrap();
    let manifest: ManifestId = str::from_utf8(&payload).unwrap().parse()?;
    let history = History::open(store.clone(), Some(&manifest)).await?;
    let roots = [Root::new("work", path)];
    history.restore(&history.resume_checkpoint().unwrap().id, &roots, &StatCache::default()).await
}

#[tokio::test]
async fn an_append_whose_answer_is_lost_is_read_back() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(temp.path()).await;
    faults.fail(0..1, true);
    assert_eq!(Journal::new(store).append("one".into()).await.unwrap().get(), 1);
}

#[tokio::test]
async fn an_append_goes_on_after_its_own_unconfirmed_record() {
    for (lands, expected) in [(true, 2), (false, 1)] {
        let temp = tempfile::tempdir().unwrap();
        let (store, faults) = Faulty::open(temp.path()).await;
        let mut journal = Journal::new(store);
        faults.fail(0..usize::MAX, lands);
        assert!(matches!(journal.append("one".into()).await, Err(Error::Unavailable { .. })));
        faults.fail(0..0, false);
        let number = journal.append("two".into()).await.unwrap();
        assert_eq!(number.get(), expected);
        assert_eq!(journal.read(number).await.unwrap(), "two");
    }
}

#[tokio::test]
async fn a_failure_at_any_operation_of_a_commit_or_a_wake_loses_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(&temp.path().join("store")).await;
    let (work, woken) = (temp.path().join("work"), temp.path().join("woken"));
    fs::create_dir(&work).unwrap();
    let mut history = History::open(store.clone(), None).await.unwrap();
    let (mut journal, cache) = (Journal::new(store.clone()), StatCache::default());
    commit(&mut history, &mut journal, &work, &cache).await.unwrap();

    for (step, lands) in (0..8).flat_map(|step| [(step, false), (step, true)]) {
        let text = format!("{step} {lands}");
        fs::write(work.join("file"), &text).unwrap();
        faults.fail(step..usize::MAX, lands);
        let outcome = commit(&mut history, &mut journal, &work, &cache).await;
        faults.fail(0..0, false);
        if let Err(error) = outcome {
            assert_eq!(error.code(), "STORE_UNAVAILABLE");
            wake(&store, &woken).await.unwrap();
            commit(&mut history, &mut journal, &work, &cache).await.unwrap();
        }
        faults.fail(step..step + 1, lands);
        if let Err(error) = wake(&store, &woken).await {
            assert_eq!(error.code(), "STORE_UNAVAILABLE");
        }
        faults.fail(0..0, false);
        wake(&store, &woken).await.unwrap();
        assert_eq!(fs::read_to_string(woken.join("file")).unwrap(), text);
    }
}

#[tokio::test]
async fn a_small_commit_is_a_pack_a_manifest_a_record_two_listings_and_a_delete() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    fs::create_dir(&work).unwrap();
    let mut history = History::open(store.clone(), None).await.unwrap();
    let (mut journal, cache) = (Journal::new(store), StatCache::default());
    commit(&mut history, &mut journal, &work, &cache).await.unwrap();

    fs::write(work.join("file"), "edited").unwrap();
    faults.fail(0..0, false);
    commit(&mut history, &mut journal, &work, &cache).await.unwrap();
    assert_eq!(faults.fail(0..0, false), ["create", "create", "list", "create", "list", "delete"]);
}
