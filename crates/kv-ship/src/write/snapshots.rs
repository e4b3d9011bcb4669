//! Dumps tenants into blobs. Small tenants share a blob, and a large one takes many.
//!
//! A blob means nothing until a pack names it, so half a snapshot is never restored.

use crate::format::{BlobId, Extent, Mark, Object, Snapshot};
use crate::read::{Log, trailer_of};
use bytes::Bytes;
use data_bridge_kv::internal::Source;
use data_bridge_kv::{Error, ErrorKind, Result};
use std::{io, mem};

/// A batch takes no further tenant after so many blobs, so that a crash wastes little.
const BATCH_BLOBS: u64 = 16;
/// A large snapshot is not given up at the first failure.
const TRIES: usize = 3;

#[derive(Debug)]
pub struct Due {
    pub source: Source,
    pub epoch: u64,
    pub from: Mark,
}

/// A snapshot whose blobs have all been stored.
#[derive(Debug)]
pub struct Taken {
    pub name: String,
    pub epoch: u64,
    pub time_us: u64,
    pub snapshot: Snapshot,
    /// No lease token or version in it is higher.
    pub highest_number: u64,
}

#[derive(Debug)]
pub struct Batch {
    pub due: Vec<Due>,
    /// The first pack that has not been made yet.
    pub from_pack: u64,
    pub first_blob: BlobId,
    pub blob_bytes: usize,
}

#[derive(Debug)]
pub struct Outcome {
    pub taken: Vec<Taken>,
    pub next_blob: BlobId,
    /// Whether it has left some tenants to the next batch.
    pub is_partial: bool,
    /// The tenants that could not be read.
    pub undumped: Vec<(String, Error)>,
    /// Why a blob could not be stored.
    pub failure: Option<Error>,
}

impl Batch {
    pub fn run(self, log: &Log) -> Outcome {
        let (id, limit_bytes) = (self.first_blob, self.blob_bytes);
        let mut blobs = Blobs {
            log,
            id,
            limit_bytes,
            body: Vec::new(),
            start: 0,
            extents: Vec::new(),
            failure: None,
        };
        let (mut taken, mut undumped, mut due) = (Vec::new(), Vec::new(), self.due.into_iter());
        while blobs.id.count - id.count < BATCH_BLOBS
            && blobs.failure.is_none()
            && let Some(Due { source, epoch, from }) = due.next()
        {
            let dumped =
                source.dump(&mut blobs).and_then(|it| Ok((it.1, source.highest_number()?)));
            let snapshot = Snapshot { extents: blobs.end_dump(), from, from_pack: self.from_pack };
            match dumped {
                Ok((time_us, highest_number)) => {
                    let name = source.name().to_owned();
                    taken.push(Taken { name, epoch, time_us, snapshot, highest_number });
                }
                Err(_) if source.dropped_us().is_some() || blobs.failure.is_some() => {}
                Err(error) => {
                    let message = format!("cannot dump tenant {:?}: {error}", source.name());
                    undumped.push((source.name().to_owned(), Error::new(error.kind(), message)));
                }
            }
        }
        if !blobs.body.is_empty() {
            blobs.store();
        }
        let (lost, failure) = blobs.failure.unzip();
        if let Some(lost) = lost {
            let is_stored = |extent: &Extent| extent.object < Object::Blob(lost);
            taken.retain(|taken| taken.snapshot.extents.iter().all(is_stored));
        }
        Outcome { taken, next_blob: blobs.id, is_partial: due.len() > 0, undumped, failure }
    }
}

struct Blobs<'a> {
    log: &'a Log,
    id: BlobId,
    limit_bytes: usize,
    body: Vec<u8>,
    /// Where in the body the present dump starts, and its parts in earlier blobs.
    start: usize,
    extents: Vec<Extent>,
    /// The blob that could not be stored. None is tried after it.
    failure: Option<(BlobId, Error)>,
}

impl Blobs<'_> {
    fn end_extent(&mut self) {
        if self.start < self.body.len() {
            self.extents.push(Extent::at_end_of(Object::Blob(self.id), &self.body, self.start));
            self.start = self.body.len();
        }
    }

    fn end_dump(&mut self) -> Vec<Extent> {
        self.end_extent();
        mem::take(&mut self.extents)
    }

    fn store(&mut self) {
        self.end_extent();
        let (id, mut body) = (self.id, mem::take(&mut self.body));
        (self.id.count, self.start) = (id.count + 1, 0);
        body.extend(trailer_of(id, &body));
        self.failure = self.create(Object::Blob(id), &body.into()).err().map(|error| (id, error));
    }

    fn create(&self, object: Object, bytes: &Bytes) -> Result<()> {
        let create = || self.log.create(object, bytes);
        let is_made = (1..TRIES).fold(create(), |outcome, _| outcome.or_else(|_| create()))?;
        let taken = self.log.fault(&object.name(), "is left from a writer whose objects were lost");
        if is_made { Ok(()) } else { Err(Error::new(ErrorKind::Io, taken.to_string())) }
    }
}

impl io::Write for Blobs<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.body.len() >= self.limit_bytes {
            self.store();
        }
        if let Some((_, error)) = &self.failure {
            return Err(io::Error::other(error.clone()));
        }
        let count = bytes.len().min(self.limit_bytes - self.body.len());
        if self.body.capacity() == 0 {
            // Untouched room costs no memory, and growing by doubling would.
            self.body.reserve_exact(self.limit_bytes + size_of::<u64>());
        }
        self.body.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
