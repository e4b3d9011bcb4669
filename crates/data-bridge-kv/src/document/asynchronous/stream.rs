//! A query's results for a task, fetched on the blocking pool a chunk at a time.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::asynchronous::pipeline::with_thread;
use crate::document::handles::Collection;
use crate::document::record::Document;
use crate::{Result, Tenant};

const CHUNK_DOCUMENTS: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;

/// The documents that a query or a prefix finds, read from one snapshot a chunk at a time.
#[derive(Debug)]
#[must_use = "the documents are read by calling `next`"]
pub struct AsyncDocuments {
    /// Shared with the blocking pool, so a chunk is kept even if its caller was cancelled.
    stream: Arc<Mutex<Stream>>,
    /// The tenant whose share of the blocking pool it uses.
    tenant: Tenant,
}

/// The plain iterator behind a stream.
pub(super) trait Found: Iterator<Item = Result<Document>> + Debug + Send + 'static {}

impl<I: Iterator<Item = Result<Document>> + Debug + Send + 'static> Found for I {}

#[derive(Debug)]
struct Stream {
    ready: VecDeque<Result<Document>>,
    rest: Option<Box<dyn Found>>,
}

impl Stream {
    fn refill(&mut self) {
        let mut bytes = 0;
        while self.ready.len() < CHUNK_DOCUMENTS && bytes < CHUNK_BYTES {
            let Some(found) = self.rest.as_mut().and_then(Iterator::next) else {
                self.rest = None;
                return;
            };
            bytes += found.as_ref().map_or(0, |document| document.json().len());
            self.ready.push_back(found);
        }
    }
}

impl AsyncDocuments {
    pub(super) async fn open<I: Found>(
        collection: &Collection,
        find: impl FnOnce(&Collection) -> Result<I> + Send + 'static,
    ) -> Result<AsyncDocuments> {
        let (tenant, collection) = (collection.tenant(), collection.clone());
        let stream = tenant.offload(move |_, _| {
            let mut stream =
                Stream { rest: Some(Box::new(find(&collection)?)), ready: VecDeque::new() };
            stream.refill();
            Ok(stream)
        });
        let stream = Arc::new(Mutex::new(stream.await?));
        Ok(AsyncDocuments { stream, tenant })
    }

    /// The next document, or `None` at the end. Cancelling it loses none.
    pub async fn next(&mut self) -> Option<Result<Document>> {
        loop {
            if let Some(mut stream) = self.stream.try_lock()
                && (!stream.ready.is_empty() || stream.rest.is_none())
            {
                return stream.ready.pop_front();
            }
            let stream = Arc::clone(&self.stream);
            let refilled = with_thread(&self.tenant.state, move |_| stream.lock().refill());
            if let Err(cause) = refilled.await {
                return Some(Err(cause));
            }
        }
    }
}
