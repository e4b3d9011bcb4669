//! One watcher's way through a feed. It holds no snapshot, and pins the volume only while it reads.

use super::upkeep;
use crate::engine::catalog::change::with_catalog_lock;
use crate::engine::catalog::families;
use crate::engine::memory::feed::{Bookmark, Feed, Next};
use crate::engine::read::stored::refresh_header;
use crate::engine::volume::feed_rows::{self, Stored};
use crate::engine::volume::health;
use crate::engine::{Call, TenantState};
use crate::model::catalog::internal;
use crate::model::{Error, ErrorKind, Kind, Result, Seq, TableId};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A record that is not durable yet is looked at again after this long. Its writer is usually
/// syncing it, and a reader that joined that sync would be waited for by the next.
const PAUSE: Duration = Duration::from_millis(1);
/// A reader syncs the log itself at most this often.
const SYNC_PERIOD: Duration = Duration::from_millis(20);

/// Durable records, each a [`Kept`](crate::model::kept::Kept), from `start` on in `bytes`. The first
/// few may have been given before.
pub struct Records {
    pub bytes: Arc<[u8]>,
    pub start: usize,
}

#[derive(Debug)]
pub struct Reader {
    pub tenant: Arc<TenantState>,
    feed: Arc<Feed>,
    bookmark: Arc<Bookmark>,
    /// Whether the base may have records that it has not taken.
    is_in_base: bool,
    last_sync: Option<Instant>,
}

impl Reader {
    /// Starts after a record of some history, or else after the last one, which it makes durable.
    pub fn open(
        call: Call<'_>,
        tenant: &Arc<TenantState>,
        after: Option<(u64, Seq)>,
    ) -> Result<Reader> {
        // Under this lock no feed is ended for having no reader.
        let reader = with_catalog_lock(call, tenant, |call, id| {
            let (last, known) = (Seq(id - 1), tenant.feed());
            let (feed, reached) = match (known, after) {
                (Some(feed), Some((history, seq))) if history == feed.history && seq <= last => {
                    (feed, seq)
                }
                (_, Some(_)) => {
                    return Err(fell_behind(
                        tenant,
                        "the position is from another store, or from before a time when nobody watched",
                    ));
                }
                (Some(feed), None) => (feed, last),
                (None, None) => {
                    let name =
                        format!("{}{:016x}", internal::FEED, tenant.env.settings.fs.random());
                    families::create(call, tenant, (&name, Kind::Internal), TableId(id))?;
                    (tenant.feed().ok_or_else(Error::closed)?, tenant.pin(call)?.log.last_seq())
                }
            };
            let bookmark = feed.add_reader(reached);
            Ok(Reader { tenant: tenant.clone(), feed, bookmark, is_in_base: true, last_sync: None })
        })?;
        // A store that takes no writes can still be watched, and the upkeep tries again.
        let _ = upkeep::keep_wanted(tenant, &reader.feed);
        if after.is_none() {
            // Power loss must not give the number of that record to another.
            tenant.sync(Call::BLOCKING)?;
        }
        Ok(reader)
    }

    pub fn history(&self) -> u64 {
        self.feed.history
    }

    /// The last record that it has given.
    pub fn reached(&self) -> Seq {
        Seq(self.bookmark.reached.load(Relaxed))
    }

    /// The feed's last record since the store was opened.
    pub fn newest(&self) -> Seq {
        self.feed.newest()
    }

    /// Whether it has given every record up to `seq`, and all that the base had.
    pub fn has_passed(&self, seq: Seq) -> bool {
        !self.is_in_base && self.reached() >= seq
    }

    /// The next records, or `None` if there are none yet. It waits until they are durable.
    pub fn fetch(&mut self) -> Result<Option<Records>> {
        let (after, mut must_be_stored) = (self.reached(), false);
        loop {
            self.tenant.check_usable()?;
            let (bytes, start, last) = match self.is_in_base {
                true => match self.read_base()? {
                    Stored::Records(bytes, start, last) => (bytes, start, last),
                    Stored::Nothing if !must_be_stored => {
                        self.is_in_base = false;
                        continue;
                    }
                    _ => return Err(self.gone()),
                },
                false => match self.feed.after(after) {
                    Next::Chunk(chunk) => {
                        self.await_durable(chunk.last)?;
                        (chunk.bytes[..].into(), 0, chunk.last)
                    }
                    Next::Stored => {
                        (self.is_in_base, must_be_stored) = (true, true);
                        continue;
                    }
                    Next::Nothing => return Ok(None),
                    Next::Never => return Err(self.gone()),
                },
            };
            self.bookmark.reached.store(last.0, Relaxed);
            return Ok(Some(Records { bytes, start }));
        }
    }

    fn read_base(&self) -> Result<Stored> {
        let (tenant, open) = (&self.tenant, self.tenant.pin(Call::BLOCKING)?);
        let read = || {
            refresh_header(Call::BLOCKING, tenant, &open)?;
            feed_rows::after(
                &open.header.load_full(),
                self.feed.table,
                self.reached(),
                tenant.env.clock.now_us(),
            )
        };
        read().or_else(|error| if error.is_stale() { read() } else { Err(error) })
    }

    /// Waits until the record `seq` survives power loss, and any read would show it.
    fn await_durable(&mut self, seq: Seq) -> Result<()> {
        let (tenant, open) = (&self.tenant, Arc::clone(&*self.tenant.pin(Call::BLOCKING)?));
        while tenant.env.directory.is_some() && open.log.durable() < seq {
            let is_simulated = tenant.env.settings.is_simulated();
            if !is_simulated {
                std::thread::sleep(PAUSE);
            }
            if open.log.durable() < seq
                && (is_simulated || self.last_sync.is_none_or(|at| at.elapsed() >= SYNC_PERIOD))
            {
                health::guarded(&open, || open.log.wait_durable(seq).map_err(Error::log))?;
                self.last_sync = Some(Instant::now());
            }
        }
        // A `clear` or a range's deletion takes effect under the mutex that its record was added under.
        drop(open.log.lock());
        if tenant.long_write.is_held() {
            drop(tenant.long_write.shared());
        }
        Ok(())
    }

    fn gone(&self) -> Error {
        let why = "the watcher is further behind than the store keeps changes";
        self.tenant.check_usable().err().unwrap_or_else(|| fell_behind(&self.tenant, why))
    }

    /// Waits until there may be something to fetch. `false` if the deadline has come first.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        self.feed.wait(self.reached(), deadline)
    }

    /// Whether there may be something to fetch. If not, the task is woken when there is.
    #[cfg(feature = "tokio")]
    pub fn poll(&self, waker: &std::task::Waker) -> bool {
        self.is_in_base || self.feed.poll(&self.bookmark, waker)
    }
}

fn fell_behind(tenant: &TenantState, why: &str) -> Error {
    let message = format!(
        "some changes of tenant {:?} are not kept, as {why}; start again from a snapshot",
        tenant.name
    );
    Error::new(ErrorKind::FellBehind, message)
}
