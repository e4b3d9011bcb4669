//! What the whole store knows of its link to object storage: whether to keep its changes or to
//! refuse them, what is new for the shipper, and how much waits on the disk.

use crate::engine::Directory;
use crate::engine::disk::link::{Link, Role};
use crate::model::{Error, ErrorKind, RemoteState, RemoteStats, Result, Seq};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Asks a shipper or a follower how it is doing.
pub type Reporter = Arc<dyn Fn() -> RemoteStats + Send + Sync>;

/// What has happened since the shipper last asked.
#[derive(Debug, Default)]
pub struct News {
    /// When the first of it did, by the store's clock.
    pub since_us: Option<u64>,
    /// The names of the volumes that have new records.
    pub volumes: BTreeSet<String>,
    /// Whether a tenant has come or gone.
    pub is_of_tenants: bool,
}

#[derive(Default)]
pub struct Remote {
    /// Whether it keeps or refuses changes. It is all that a write reads in a store with no link.
    is_watchful: AtomicBool,
    keeps_changes: AtomicBool,
    refusal: ArcSwapOption<Error>,
    /// Whether the file says that the store is settled, and the next write would make that untrue.
    must_unsettle: AtomicBool,
    /// Held while the file is written.
    saving: Mutex<()>,
    link: ArcSwapOption<Link>,
    news: Mutex<News>,
    /// What each volume's outbox keeps on the disk, by the volume's name, unless that is nothing.
    stored_bytes: Mutex<BTreeMap<String, u64>>,
    pub reporter: Mutex<Option<Reporter>>,
    /// When a store with a link was opened, by its clock.
    pub opened_us: AtomicU64,
    /// Every new lease token and version is above this.
    pub floor: AtomicU64,
}

impl Remote {
    /// Obeys the link that the store was opened with.
    pub fn open(&self, link: Link, is_replica: bool, now_us: u64) {
        self.opened_us.store(now_us, SeqCst);
        // Whoever opens a restored store as a replica writes nothing of its own until it has changed the link.
        let takes_writes =
            link.role == Role::Shipping || (link.role == Role::Restored && !is_replica);
        self.must_unsettle.store(link.is_settled && takes_writes, SeqCst);
        self.obey(link);
    }

    fn obey(&self, link: Link) {
        if self.link.load().as_ref().is_none_or(|old| old.role != link.role) {
            self.keeps_changes.store(link.role == Role::Shipping, SeqCst);
            self.refusal.store(link.refusal().map(Arc::new));
            self.is_watchful.store(link.role != Role::Restored, SeqCst);
        }
        self.link.store(Some(Arc::new(link)));
    }

    pub fn link(&self) -> Option<Arc<Link>> {
        self.link.load_full()
    }

    /// A fenced store stops taking writes even if its file cannot be written.
    pub fn save(&self, directory: Option<&Directory>, link: Link) -> Result<()> {
        let _saving = self.saving.lock();
        if link.role == Role::Fenced {
            self.obey(link.clone());
        }
        directory.map_or(Ok(()), |directory| link.write(directory))?;
        self.must_unsettle.store(false, SeqCst);
        self.obey(link);
        Ok(())
    }

    /// It comes before the first write.
    pub fn unsettle(&self, directory: Option<&Directory>) -> Result<()> {
        if self.must_unsettle.load(SeqCst) {
            let _saving = self.saving.lock();
            if let Some(link) = self.link().filter(|_| self.must_unsettle.load(SeqCst)) {
                let link = Link { is_settled: false, ..Link::clone(&link) };
                directory.map_or(Ok(()), |directory| link.write(directory))?;
                self.obey(link);
                self.must_unsettle.store(false, SeqCst);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn is_watchful(&self) -> bool {
        self.is_watchful.load(SeqCst)
    }

    pub fn keeps_changes(&self) -> bool {
        self.keeps_changes.load(SeqCst)
    }

    /// Why users cannot change the tenants' data, if they cannot.
    pub fn refusal(&self) -> Option<Error> {
        self.refusal.load().as_deref().cloned()
    }

    /// Refuses the users' changes from now on, so that the last of them can be shipped.
    pub fn begin_closing(&self) {
        let message = "the store is closing, and shipping its last changes";
        let error = self.refusal().unwrap_or_else(|| Error::new(ErrorKind::Closed, message));
        self.refusal.store(Some(Arc::new(error)));
    }

    /// The root volume's records up to this one need not be kept.
    pub fn shipped_seq(&self) -> Seq {
        Seq(self.link.load().as_ref().map_or(0, |link| link.shipped_seq))
    }

    /// With no `volume`, the news is of a tenant that has come or gone.
    pub fn announce(&self, volume: Option<&str>, now_us: u64) {
        if self.keeps_changes() {
            let mut news = self.news.lock();
            news.since_us.get_or_insert(now_us);
            news.volumes.extend(volume.map(str::to_owned));
            news.is_of_tenants |= volume.is_none();
        }
    }

    pub fn news_since_us(&self) -> Option<u64> {
        self.news.lock().since_us
    }

    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.news.lock())
    }

    /// What the other volumes leave of the backlog.
    pub fn room_bytes(&self, volume: &str) -> u64 {
        let stored = self.stored_bytes.lock();
        let others = stored.iter().filter(|(name, _)| *name != volume).map(|(_, bytes)| bytes);
        self.link.load().as_ref().map_or(0, |link| link.backlog_bytes.saturating_sub(others.sum()))
    }

    /// Returns what the volume kept before.
    pub fn note_stored(&self, volume: &str, bytes: u64) -> u64 {
        let mut stored = self.stored_bytes.lock();
        let before = if bytes == 0 {
            stored.remove(volume)
        } else {
            stored.insert(volume.to_owned(), bytes)
        };
        before.unwrap_or(0)
    }

    pub fn stats(&self, now_us: u64) -> Option<RemoteStats> {
        let (link, reporter) = (self.link()?, self.reporter.lock().clone());
        let mut stats = reporter.as_ref().map(|report| report()).unwrap_or_default();
        match link.role {
            Role::Restored => return None,
            Role::Fenced => {
                stats.state = RemoteState::Fenced;
                stats.failure = link.refusal().map(|error| error.to_string());
            }
            Role::Shipping if reporter.is_none() && !link.is_settled => {
                stats.failure = Some("nothing ships the store, and changes may be waiting".into());
            }
            Role::Shipping | Role::Following => {}
        }
        let unasked_us = self.news_since_us().map_or(0, |since_us| now_us.saturating_sub(since_us));
        Some(RemoteStats {
            url: link.url.clone(),
            lag_ms: stats.lag_ms.max(unasked_us / 1000),
            ..stats
        })
    }
}
