//! A tenant of a writer, or its root, as the shipper reads it.

use super::changes::Record;
use crate::Tenant;
use crate::engine::catalog::change::{Change, with_catalog_lock};
use crate::engine::catalog::families;
use crate::engine::memory::outbox::{CHUNK_BYTES, Marks, Next};
use crate::engine::read::stored::refresh_header;
use crate::engine::volume::outbox_rows::{self, Stored};
use crate::engine::{Call, PendingSync, Unsynced, unless_dropped};
use crate::model::catalog::{Listing, internal};
use crate::model::kept::Outgoing;
use crate::model::{Error, ErrorKind, Result, Seq};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// What an outbox has after some record.
#[derive(Debug)]
pub enum Fetched {
    /// For [`Source::records`]. They may start earlier.
    Records(Arc<Vec<u8>>),
    /// No record up to this one.
    NothingUpTo(u64),
    /// Some records are not kept.
    Gap,
}

/// A tenant, and the outbox of its volume. All times are by the wall clock.
#[derive(Clone, Debug)]
pub struct Source(pub(super) Tenant);

impl Source {
    /// It is empty for the root.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// A later tenant of the same store has a higher one.
    pub fn id(&self) -> u64 {
        self.0.state.id
    }

    fn wall_us(&self, time_us: u64) -> u64 {
        time_us.saturating_sub(self.0.state.env.clock.skew_us())
    }

    /// When it was made, or else when the store was opened.
    pub fn made_us(&self) -> u64 {
        self.wall_us(self.0.state.made_us.load(SeqCst))
    }

    /// When it was dropped, if it has been.
    pub fn dropped_us(&self) -> Option<u64> {
        self.0
            .state
            .check_alive()
            .is_err()
            .then(|| self.wall_us(self.0.state.dropped_us.load(SeqCst)))
    }

    /// Its last record in the outbox since the store was opened, or 0.
    pub fn last_seq(&self) -> u64 {
        self.0.state.last_outgoing.load(SeqCst)
    }

    /// Whether it came from a dump while the store was shipping, so that only a snapshot has all of it.
    pub fn was_loaded(&self) -> Result<bool> {
        unless_dropped(families::load(Call::BLOCKING, &self.0.state))?;
        Ok(self.0.state.internal_family(internal::LOADED).is_some())
    }

    fn marks(&self) -> Marks {
        self.0.state.volume.identity.outbox.marks()
    }

    /// The last record of its volume from before the store was opened. It recovers the volume if need be.
    pub fn opened_at(&self) -> Result<u64> {
        if self.marks().opened_at.is_none() {
            self.0.state.pin(Call::BLOCKING)?;
        }
        Ok(self.marks().opened_at.unwrap_or_default().0)
    }

    /// The newest record of its volume's outbox. A later one will be in a later census.
    pub fn end(&self) -> u64 {
        self.0.state.volume.identity.outbox.take_marks().newest.0
    }

    /// Makes the records up to `seq` survive power loss. One that did not would leave its number to another.
    pub fn make_durable(&self, seq: u64) -> Result<()> {
        let tenant = &self.0.state;
        if tenant.env.directory.is_none() || self.dropped_us().is_some() {
            return Ok(());
        }
        let open = match Seq(seq) <= self.marks().stored {
            true => tenant.volume.open.load_full(),
            false => Some(Arc::clone(&*tenant.pin(Call::BLOCKING)?)),
        };
        match open {
            Some(open) if open.is_detached() => {
                let message = "the log cannot be recovered on this disk yet, so its changes wait";
                Err(open
                    .setback()
                    .map_or_else(|| Error::new(ErrorKind::Io, message), |it| it.error))
            }
            open => {
                let sync = open
                    .filter(|open| open.log.durable() < Seq(seq))
                    .map(|open| PendingSync { open, seq: Seq(seq) });
                Unsynced(sync).wait(Call::BLOCKING, &tenant.meter)
            }
        }
    }

    /// What its volume's outbox has after the record `reached`.
    pub fn fetch(&self, reached: u64) -> Result<Fetched> {
        let tenant = &self.0.state;
        let stored = match tenant.volume.identity.outbox.after(Seq(reached)) {
            Next::Chunk(chunk) => return Ok(Fetched::Records(chunk.bytes)),
            Next::Nothing => return Ok(Fetched::NothingUpTo(u64::MAX)),
            Next::Stored(stored) => stored,
        };
        let read = || {
            let open = tenant.pin(Call::BLOCKING)?;
            refresh_header(Call::BLOCKING, tenant, &open)?;
            outbox_rows::after(&open.header.load_full(), Seq(reached))
        };
        // A volume that does not open is a failure, and no gap.
        let _pin = tenant.pin(Call::BLOCKING)?;
        match read().or_else(|error| if error.is_stale() { read() } else { Err(error) }) {
            Ok(Stored::Records(bytes)) => Ok(Fetched::Records(Arc::new(bytes))),
            Ok(Stored::Nothing) => Ok(Fetched::NothingUpTo(stored.0)),
            Ok(Stored::Gone) => Ok(Fetched::Gap),
            // The rows that these records tell of may be sound.
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(Fetched::Gap),
            Err(error) => Err(error),
        }
    }

    /// The records in what was fetched.
    pub fn records<'a>(&self, mut bytes: &'a [u8]) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let skew_us = self.0.state.env.clock.skew_us();
        std::iter::from_fn(move || {
            let Outgoing { tenant, time_us, kept } = Outgoing::decode(&mut bytes)?;
            Some(Record {
                seq: kept.seq.0,
                tenant,
                time_us: time_us.saturating_sub(skew_us),
                kept,
                skew_us,
            })
        })
    }

    /// Lets the outbox forget the records up to `shipped`, and gives their memory back to writers.
    pub fn release(&self, shipped: u64) {
        let (tenant, volume) = (&self.0.state, &self.0.state.volume.identity);
        let open = tenant.volume.open.load_full();
        let mut log = open.as_ref().map(|open| open.log.lock());
        let chunks = volume.outbox.release(Seq(shipped));
        let is_dirty = log.as_mut().is_some_and(|log| {
            let paid = chunks.iter().filter(|chunk| chunk.last > log.cut);
            log.credit.memory_bytes += paid.map(|chunk| chunk.bytes.len() as u64).sum::<u64>();
            log.last_seq() > log.cut
        });
        drop(log);
        let marks = self.marks();
        if self.dropped_us().is_none()
            && marks.shipped >= marks.stored.min(marks.newest)
            && tenant.env.remote.note_stored(&volume.name, 0) > CHUNK_BYTES as u64
            && !is_dirty
        {
            // Only a checkpoint removes stored records, and only a write leads to one. If this fails, the next write does.
            let nothing =
                Change { unlisted: vec![Listing::Dropping { id: u64::MAX }], ..Change::default() };
            let _ =
                with_catalog_lock(Call::BLOCKING, tenant, |call, _| nothing.write(call, tenant));
        }
    }

    /// Dumps the tenant. Returns the last record that the dump holds, and the time of the dump.
    pub fn dump(&self, out: impl io::Write) -> Result<(u64, u64)> {
        let (seq, time_us) = self.0.dump_with_moment(Call::BLOCKING, out)?;
        Ok((seq.0, self.wall_us(time_us)))
    }

    /// No lease token or version that the tenant holds is higher.
    pub fn highest_number(&self) -> Result<u64> {
        let token = self.0.last_lease_token()?;
        #[cfg(feature = "documents")]
        let token = token.max(crate::document::highest_held(&self.0)?);
        Ok(token)
    }
}
