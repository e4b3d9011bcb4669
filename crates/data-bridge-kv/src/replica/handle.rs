//! A store as its shipper, its follower or its restore has it.

use super::apply::{APPLIED, Applier, History};
use super::source::Source;
use crate::engine::catalog::floor;
use crate::engine::disk::directory::{Contents, UNFINISHED, UNFINISHED_NEW};
use crate::engine::disk::link::Link;
use crate::engine::disk::unfinished::remove_volumes;
use crate::engine::{Call, Directory, Env};
use crate::model::catalog::internal;
use crate::model::{Durability, Error, ErrorKind, Kind, Layout, RemoteStats, Result, Value};
use crate::{Options, Store, Tenant};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// What has happened in a writer since the last census.
#[derive(Debug)]
pub struct Census {
    /// The tenants whose own volumes have new records.
    pub written: BTreeSet<String>,
    /// All tenants, if they were asked for or any has come or gone.
    pub tenants: Option<Vec<Source>>,
    /// The newest record in the root's outbox. Its tenant and those of all earlier ones have been listed, or dropped.
    pub root_end: u64,
}

/// A store that is opened for the sake of its link. With no directory, it is in memory.
#[derive(Clone, Debug)]
pub struct Replica {
    /// The store itself.
    pub store: Store,
}

impl Replica {
    /// Whether `dir` has a store that was finished.
    pub fn exists(options: &Options, dir: &Path) -> Result<bool> {
        let directory = Directory::new(options.settings.fs.clone(), dir)?;
        let is_unfinished = directory.has(UNFINISHED)? || directory.has(UNFINISHED_NEW)?;
        Ok(!is_unfinished && directory.contents()? == Contents::Store)
    }

    /// Opens or makes a store. One that `is_unfinished` is new, and opens for nobody else before [`Replica::finish`].
    pub fn open(mut options: Options, dir: Option<&Path>, is_unfinished: bool) -> Result<Replica> {
        let mode = &mut options.settings.mode;
        if mode.read_only {
            let message =
                "shipping, following and restoring all write to the store; leave read_only unset";
            return Err(Error::new(ErrorKind::ReadOnly, message));
        }
        (mode.is_replica, mode.is_unfinished) = (true, is_unfinished);
        let store = Store::with_settings(options.settings, dir)?;
        store.engine.env.read_only.clone().map_or(Ok(Replica { store }), Err)
    }

    fn env(&self) -> &Env {
        &self.store.engine.env
    }

    /// Makes an unfinished store durable, and then one that opens.
    pub fn finish(&self, link: Option<Link>) -> Result<()> {
        self.store.checkpoint()?;
        link.map_or(Ok(()), |link| self.save_link(link))?;
        self.env().directory.as_ref().map_or(Ok(()), |directory| directory.finish_under(UNFINISHED))
    }

    /// Closes a store that will not be finished, and gives its space back.
    pub fn abandon(self) {
        // What stays does not open, and the next restore removes it.
        let _ = self.store.engine.close();
        if let Some(directory) = &self.env().directory
            && let Ok(_lock) = directory.lock()
            && directory.has(UNFINISHED).unwrap_or(false)
        {
            let _ = remove_volumes(directory);
        }
    }

    /// What the file `REMOTE` says.
    pub fn link(&self) -> Option<Link> {
        self.env().remote.link().as_deref().cloned()
    }

    /// Makes the link durable, and obeys it.
    pub fn save_link(&self, link: Link) -> Result<()> {
        self.env().check_open()?;
        let saved = self.env().remote.save(self.env().directory.as_ref(), link);
        saved.inspect_err(|error| self.env().note_if_full(error))
    }

    /// Has the store's stats ask `report`, until it closes.
    pub fn report_with(&self, report: impl Fn() -> RemoteStats + Send + Sync + 'static) {
        *self.env().remote.reporter.lock() = Some(Arc::new(report));
    }

    /// The time by the wall clock.
    pub fn now_us(&self) -> u64 {
        self.env().clock.now_us().saturating_sub(self.env().clock.skew_us())
    }

    /// A simulation draws it from its seed.
    pub fn random(&self) -> u64 {
        self.env().settings.fs.random()
    }

    /// The store's memory budget.
    pub fn budget_bytes(&self) -> usize {
        self.env().settings.budget_bytes
    }

    /// A number that new lease tokens and versions start from, or have reached.
    pub fn highest_number(&self) -> u64 {
        let floor = self.env().remote.floor.load(SeqCst);
        #[cfg(feature = "documents")]
        let floor = floor.max(crate::document::highest_given());
        floor
    }

    /// Puts all new lease tokens and versions above `floor`, durably.
    pub fn raise_floor(&self, floor: u64) -> Result<()> {
        floor::raise(&self.store.engine.tenants.root, floor)
    }
}

/// For a writer.
impl Replica {
    /// The source through which to read the volume that all tenants share, if they do.
    pub fn shared_volume(&self) -> Option<Source> {
        let root = || Source(self.store.handle(self.store.engine.tenants.root.clone()));
        (self.env().layout == Layout::SingleFile).then(root)
    }

    /// In the order of their names.
    pub fn tenants(&self) -> Result<Vec<Source>> {
        Ok(self
            .store
            .engine
            .tenants
            .all()?
            .into_iter()
            .map(|it| Source(self.store.handle(it)))
            .collect())
    }

    /// When the first change was made that no census has told of.
    pub fn news_since_us(&self) -> Option<u64> {
        self.env()
            .remote
            .news_since_us()
            .map(|at_us| at_us.saturating_sub(self.env().clock.skew_us()))
    }

    /// A list of tenants is durable when this returns. If it fails, the next call must ask for that list.
    pub fn census(&self, wants_tenants: bool) -> Result<Census> {
        let root = &self.store.engine.tenants.root;
        self.env().check_open()?;
        let catalog_lock = root.listings.lock.lock();
        let news = self.env().remote.take_news();
        let root_end = root.volume.identity.outbox.take_marks().newest.0;
        let tenants = (wants_tenants || news.is_of_tenants).then(|| self.tenants());
        drop(catalog_lock);
        let tenants = tenants.map(|all| root.sync(Call::BLOCKING).and(all)).transpose();
        if tenants.is_err() {
            let since_us = news.since_us.unwrap_or_default();
            news.volumes.iter().for_each(|name| self.env().remote.announce(Some(name), since_us));
        }
        Ok(Census { written: news.volumes, tenants: tenants?, root_end })
    }

    /// Refuses the users' changes. Any that it has not refused is in the next census.
    pub fn stop_writes(&self) {
        self.env().remote.begin_closing();
        drop(self.store.engine.tenants.root.listings.lock.lock());
        self.store.engine.pool.open_volumes(true).for_each(|open| drop(open.log.lock()));
    }
}

/// For a follower or a restore.
impl Replica {
    fn existing(&self, name: &str) -> Result<Option<Tenant>> {
        Ok(self
            .store
            .existing_tenant(name)?
            .map(|tenant| tenant.with_durability(Durability::Buffered)))
    }

    /// What was stored with the tenant's last change. `None` if there is no such tenant, or it has no position.
    pub fn position(&self, name: &str) -> Result<Option<Value>> {
        let find = |tenant: Tenant| tenant.find_family(APPLIED, internal::POSITION, Kind::Internal);
        let family = self.existing(name)?.map(find).transpose()?.flatten();
        Ok(family.map(|family| family.get([])).transpose()?.flatten())
    }

    /// Makes the tenant `name` from `input`, in place of any that has the name.
    pub fn load(
        &self,
        name: &str,
        history: History,
        input: impl io::Read,
        position: &[u8],
    ) -> Result<()> {
        history.load_in(APPLIED, (&self.store, name), input, Some(position)).map(drop)
    }

    /// Applies a stream of changes, without its first `done` commits. `position` gives
    /// what to store once so many have been applied, and for `None` once all have.
    pub fn apply(
        &self,
        name: &str,
        (stream, done): (&[u8], u64),
        position: impl Fn(Option<u64>) -> Vec<u8>,
    ) -> Result<()> {
        let tenant = self.existing(name)?.ok_or_else(|| Error::dropped("tenant", name))?;
        let mut applier = Applier::new(APPLIED, &tenant, u64::MAX)?;
        applier.apply(stream, done, &|commits| Some(position(Some(commits))))?;
        applier.flush(Some(&position(None)))
    }

    /// Drops a tenant that the writer has dropped.
    pub fn drop_tenant(&self, name: &str) -> Result<()> {
        self.store.engine.tenants.remove(APPLIED, name).map(drop)
    }
}
