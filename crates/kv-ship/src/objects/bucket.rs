//! The real object store. Its requests run on a runtime of its own, so any thread can wait for them.

use super::address::Address;
use super::failure::{describe, is_absent, is_past_end};
use super::seam::{Found, Listing, MARKER, Objects, Part, Pending};
use bytes::Bytes;
use data_bridge_kv::{Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectStore, PutMode};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;

const READS_AT_ONCE: usize = 16;
/// S3 lists, and deletes, so many objects in one request.
const PAGE_OBJECTS: usize = 1000;
/// A request is given this long, and a second more for each [`SLOWEST_BYTES_PER_S`].
const PATIENCE: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_S: u64 = 64 << 10;

/// Ends every request, now and from now on.
#[derive(Clone, Debug, Default)]
pub struct Abort(watch::Sender<bool>);

impl Abort {
    pub fn set(&self) {
        self.0.send_replace(true);
    }
}

#[derive(Debug)]
struct Client {
    store: Arc<dyn ObjectStore>,
    url: String,
    requests: AtomicU64,
    bytes: AtomicU64,
}

impl Client {
    /// Counts a request, limits its time, and names it in its error.
    async fn ask<T>(
        &self,
        (verb, name): (&str, &str),
        (requests, bytes): (u64, u64),
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.requests.fetch_add(requests, Relaxed);
        let doing = || format!("{verb} {}/{name}", self.url.trim_end_matches('/'));
        let limit = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_PER_S);
        let Ok(answer) = tokio::time::timeout(limit, request).await else {
            let message = format!("cannot {}: no answer in {limit:?}", doing());
            return Err(Error::new(ErrorKind::Io, message));
        };
        answer.map_err(|error| describe(&doing(), &error))
    }

    async fn read(&self, name: &str, part: Part) -> Result<Option<Found>> {
        let range = match part {
            Part::Whole => None,
            Part::Range(range) => Some(GetRange::Bounded(range)),
            Part::Tail(bytes) => Some(GetRange::Suffix(bytes)),
        };
        let get = async {
            let options = GetOptions { range, ..GetOptions::default() };
            match self.store.get_opts(&Path::from(name), options).await {
                Err(error) if is_absent(&error) => Ok(Err(None)),
                Err(error) if is_past_end(&error) => Ok(Err(Some(Found::default()))),
                answer => answer.map(Ok),
            }
        };
        let answer = match self.ask(("read", name), (1, 0), get).await? {
            Ok(answer) => answer,
            Err(nothing) => return Ok(nothing),
        };
        let (size_bytes, part_bytes) = (answer.meta.size, answer.range.end - answer.range.start);
        // The reads of a batch share the line.
        let shared_bytes = part_bytes.saturating_mul(4);
        let bytes = self.ask(("read", name), (0, shared_bytes), answer.bytes()).await?;
        self.bytes.fetch_add(part_bytes, Relaxed);
        Ok(Some(Found { bytes, size_bytes }))
    }
}

#[derive(Debug)]
pub struct Bucket {
    client: Arc<Client>,
    address: Address,
    abort: Abort,
    handle: Handle,
    /// It is taken only when the bucket is dropped.
    runtime: Option<Runtime>,
}

impl Bucket {
    pub fn connect(address: &Address, is_writer: bool, abort: Abort) -> Result<Bucket> {
        let (store, url) = (address.connect(is_writer)?, address.url.clone());
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(4).thread_name("dbkv-objects");
        let runtime = builder.enable_all().build().map_err(|why| {
            Error::new(ErrorKind::Io, format!("cannot start the threads for {url}: {why}"))
        })?;
        let client = Arc::new(Client { store, url, requests: 0.into(), bytes: 0.into() });
        let handle = runtime.handle().clone();
        Ok(Bucket { client, address: address.clone(), abort, handle, runtime: Some(runtime) })
    }

    pub fn abort(&self) {
        self.abort.set();
    }

    pub fn is_aborted(&self) -> bool {
        *self.abort.0.borrow()
    }

    /// The requests so far, without the client's own retries, and the bytes that they have carried.
    pub fn traffic(&self) -> (u64, u64) {
        (self.client.requests.load(Relaxed), self.client.bytes.load(Relaxed))
    }

    fn start<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(Arc<Client>) -> F,
    ) -> Pending<T> {
        let (request, mut abort) = (request(self.client.clone()), self.abort.0.subscribe());
        let (answer, answered) = mpsc::channel();
        self.handle.spawn(async move {
            tokio::select! {
                biased;
                _ = abort.wait_for(|is_set| *is_set) => {}
                outcome = request => drop(answer.send(outcome)),
            }
        });
        let ended = |_| Error::new(ErrorKind::Closed, "the request to object storage was given up");
        Box::new(move || answered.recv().map_err(ended)?)
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        // This may be a task's thread, which must not wait.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Objects for Bucket {
    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        // The client would make the directory again, and fill it with a copy that has no start.
        let is_gone = |dir: &std::path::Path| matches!(dir.join(MARKER).try_exists(), Ok(false));
        if name != MARKER && self.address.directory().is_some_and(is_gone) {
            let url = &self.address.url;
            let message = format!("cannot write to {url}: the copy is gone; is its disk mounted?");
            return Err(Error::new(ErrorKind::Io, message));
        }
        let (name, size_bytes) = (name.to_owned(), bytes.len() as u64);
        self.start(|client| async move {
            let put = async {
                let (path, mode) = (Path::from(&*name), PutMode::Create.into());
                match client.store.put_opts(&path, bytes.into(), mode).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    answer => answer.map(|_| true),
                }
            };
            let is_made = client.ask(("write", &name), (1, size_bytes), put).await?;
            client.bytes.fetch_add(size_bytes, Relaxed);
            Ok(is_made)
        })()
    }

    fn start_reading(&self, parts: Vec<(String, Part)>) -> Pending<Vec<Option<Found>>> {
        self.start(|client| {
            let reads = stream::iter(parts).map(move |(name, part)| {
                let client = client.clone();
                async move { client.read(&name, part).await }
            });
            reads.buffered(READS_AT_ONCE).try_collect()
        })
    }

    fn list(&self, folder: &str) -> Result<Listing> {
        let folder = folder.to_owned();
        self.start(|client| async move {
            // Only the folder of snapshots can take many pages.
            let (path, bytes) =
                (Path::from(&*folder), if folder.starts_with("log") { 0 } else { 16 << 20 });
            let list = client.store.list_with_delimiter(Some(&path));
            let found = client.ask(("list", &folder), (1, bytes), list).await?;
            client.requests.fetch_add((found.objects.len() / (PAGE_OBJECTS + 1)) as u64, Relaxed);
            Ok(Listing {
                folders: found.common_prefixes.into_iter().map(String::from).collect(),
                objects: found
                    .objects
                    .into_iter()
                    .map(|it| (it.location.into(), it.size))
                    .collect(),
            })
        })()
    }

    fn delete(&self, names: Vec<String>) -> Result<()> {
        self.start(|client| async move {
            for page in names.chunks(PAGE_OBJECTS) {
                let paths = Vec::from_iter(page.iter().map(|name| Ok(Path::from(&**name))));
                let deleted = client.store.delete_stream(stream::iter(paths).boxed());
                let failed =
                    deleted.filter(|it| std::future::ready(!it.as_ref().is_err_and(is_absent)));
                client.ask(("delete", &page[0]), (1, 0), failed.try_collect::<Vec<_>>()).await?;
            }
            Ok(())
        })()
    }
}
