//! The environment: the resources that all volumes and tenants of one store share. None of them
//! knows of a volume or a tenant.

pub mod clock;
pub mod remote;
pub mod settings;
pub mod threads;

use crate::engine::Directory;
use crate::engine::disk::reserve::Reserve;
use crate::engine::memory::Memory;
use crate::model::{Durability, Error, Layout, Result};
use crate::observe::{Observer, Place, Stage};
use crate::shard::Shard;
use crate::values::ValueSetup;
use clock::Clock;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use remote::Remote;
use settings::Settings;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use threads::Threads;

#[derive(derive_more::Debug)]
#[debug("Env({layout:?})")]
pub struct Env {
    pub memory: Memory,
    pub observer: Observer,
    pub clock: Clock,
    pub threads: Threads,
    pub settings: Settings,
    pub layout: Layout,
    /// `None` in memory.
    pub directory: Option<Directory>,
    pub values: ValueSetup,
    pub reserve: Reserve,
    pub remote: Remote,
    /// Why the store takes no writes, if it is open for reading only.
    pub read_only: Option<Error>,
    /// Whether a write is synced before it returns, unless its handle says otherwise.
    pub syncs: bool,
    /// The most that any one feed may keep, given what the others do.
    pub feed_share_bytes: AtomicU64,
    /// For tests: the most attempts of one write that have been missing something.
    pub most_retries: AtomicU64,
    closed: AtomicBool,
}

impl Env {
    pub fn new(
        settings: Settings,
        layout: Layout,
        directory: Option<Directory>,
        read_only: Option<Error>,
    ) -> Env {
        let Settings { budget_bytes, durability, simulation_seed, .. } = settings;
        let (memory, upgraded) =
            (Memory::new(budget_bytes, durability, simulation_seed), directory.clone());
        let values = ValueSetup {
            fs: directory.as_ref().map_or(&settings.fs, |it| &it.fs).clone(),
            cache: memory.shards.clone(),
            descriptors: Arc::default(),
            compression: settings.compression,
            upgrade: Arc::new(move || upgraded.as_ref().map_or(Ok(()), Directory::upgrade)),
        };
        Env {
            observer: Observer::new(memory.shares.shard_bytes()),
            memory,
            values,
            clock: Clock::new(settings.clock.clone()),
            threads: Threads::new(layout, settings.is_simulated()),
            syncs: directory.is_some() && durability == Durability::Sync,
            feed_share_bytes: settings.kept_bytes.into(),
            settings,
            layout,
            directory,
            reserve: Reserve::default(),
            remote: Remote::default(),
            read_only,
            most_retries: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Acquire) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Refuses all later calls. It fails if the store is closed already.
    pub fn mark_closed(&self) -> Result<()> {
        if self.closed.swap(true, Ordering::AcqRel) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Moves a store of an earlier format to this one. It comes before the first write.
    pub fn upgrade_format(&self) -> Result<()> {
        (self.values.upgrade)()
    }

    /// Changes the files that must tell of a store's writes before it has made any.
    pub fn prepare_to_write(&self) -> Result<()> {
        self.upgrade_format()?;
        self.remote.unsettle(self.directory.as_ref())
    }

    /// The disk's free space, or no limit where that is not known.
    pub fn free_bytes(&self) -> u64 {
        self.directory.as_ref().and_then(Directory::available_bytes).unwrap_or(u64::MAX)
    }

    /// The part of the free space that one step of background work may fill.
    pub fn room_bytes(&self) -> u64 {
        self.free_bytes() / 4
    }

    /// Limits what may await a checkpoint to what the disk has space for.
    pub fn fit_to_disk(&self) {
        if self.directory.is_some() {
            self.memory.budget.allow(self.memory.shares.fit_to_disk(self.free_bytes()));
        }
    }

    /// Reacts to an error of the file system, if it says that the disk is full.
    pub fn note_if_full(&self, error: &Error) {
        self.reserve.spend_if_full(error);
        self.fit_to_disk();
    }

    /// Locks a shard, and charges any wait to `place`.
    #[inline]
    pub fn read_shard<'a>(
        &self,
        shard: u8,
        place: impl FnOnce() -> Place<'a>,
    ) -> RwLockReadGuard<'_, Shard> {
        let lock = self.memory.shards.get(shard);
        lock.try_read()
            .unwrap_or_else(|| self.observer.time(Stage::ShardLock, place(), || lock.read()))
    }

    #[inline]
    pub fn write_shard<'a>(
        &self,
        shard: u8,
        place: impl FnOnce() -> Place<'a>,
    ) -> RwLockWriteGuard<'_, Shard> {
        let lock = self.memory.shards.get(shard);
        lock.try_write()
            .unwrap_or_else(|| self.observer.time(Stage::ShardLock, place(), || lock.write()))
    }
}
