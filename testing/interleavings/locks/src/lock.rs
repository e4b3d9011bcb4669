//! Mutexes and reader-writer locks.

use crate::schedule::{Parked, may_switch_at, switch};
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{self, TryLockError, TryLockResult};

/// Holds one of the guards of `std`, and wakes the lock's waiters after releasing it.
#[derive(Debug)]
pub struct Guard<'a, L, G> {
    lock: &'a Lock<L>,
    held: Option<G>,
    take: fn(&'a L) -> TryLockResult<G>,
    switches: bool,
}

#[derive(Debug, Default)]
pub struct Lock<L> {
    inner: L,
    parked: Parked,
}

pub type Mutex<T> = Lock<sync::Mutex<T>>;
pub type RwLock<T> = Lock<sync::RwLock<T>>;
pub type MutexGuard<'a, T> = Guard<'a, sync::Mutex<T>, sync::MutexGuard<'a, T>>;
pub type RwLockReadGuard<'a, T> = Guard<'a, sync::RwLock<T>, sync::RwLockReadGuard<'a, T>>;
pub type RwLockWriteGuard<'a, T> = Guard<'a, sync::RwLock<T>, sync::RwLockWriteGuard<'a, T>>;

impl<L> Lock<L> {
    #[track_caller]
    fn approach<'a, G>(&'a self, take: fn(&'a L) -> TryLockResult<G>) -> Guard<'a, L, G> {
        let switches = may_switch_at(Location::caller());
        if switches {
            switch();
        }
        Guard { lock: self, held: None, take, switches }
    }
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Mutex<T> {
        Lock { inner: sync::Mutex::new(value), parked: Parked::new() }
    }

    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.approach(sync::Mutex::try_lock).waited()
    }

    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.approach(sync::Mutex::try_lock).tried()
    }

    pub fn is_locked(&self) -> bool {
        matches!(self.inner.try_lock(), Err(TryLockError::WouldBlock))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut().unwrap_or_else(sync::PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.inner.into_inner().unwrap_or_else(sync::PoisonError::into_inner)
    }
}

impl<T> RwLock<T> {
    pub const fn new(value: T) -> RwLock<T> {
        Lock { inner: sync::RwLock::new(value), parked: Parked::new() }
    }

    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.approach(sync::RwLock::try_read).waited()
    }

    #[track_caller]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.approach(sync::RwLock::try_read).tried()
    }

    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.approach(sync::RwLock::try_write).waited()
    }

    #[track_caller]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.approach(sync::RwLock::try_write).tried()
    }
}

impl<L, G> Guard<'_, L, G> {
    fn attempt(&self) -> Option<G> {
        match (self.take)(&self.lock.inner) {
            Ok(held) => Some(held),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn tried(mut self) -> Option<Self> {
        self.held = Some(self.attempt()?);
        Some(self)
    }

    fn waited(mut self) -> Self {
        self.acquire();
        self
    }

    fn acquire(&mut self) {
        self.held = Some(self.lock.parked.until(|| self.attempt()));
    }

    fn release(&mut self) {
        if self.held.take().is_some() {
            self.lock.parked.wake_all();
            if self.switches {
                switch();
            }
        }
    }

    pub fn unlocked<T>(guard: &mut Self, work: impl FnOnce() -> T) -> T {
        guard.release();
        let outcome = work();
        guard.acquire();
        outcome
    }

    pub fn unlock_fair(guard: Self) {
        drop(guard);
    }
}

impl<L, G> Drop for Guard<'_, L, G> {
    fn drop(&mut self) {
        self.release();
    }
}

impl<L, G: Deref> Deref for Guard<'_, L, G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        self.held.as_ref().expect("the lock is held")
    }
}

impl<L, G: DerefMut> DerefMut for Guard<'_, L, G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        self.held.as_mut().expect("the lock is held")
    }
}
