//! `WATCH`. Two checks together find every change to a watched key.
//!
//! - A write through this server raises a flag before it is acknowledged, even if the value is the same.
//! - A fingerprint of each key is taken again inside `EXEC`'s transaction. That finds a write that is
//!   racing with it, an expiry, a `FLUSHDB`, and a write by a program that embeds the server.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use data_bridge_kv::{Result, Transaction, Ttl};

use super::login::{Login, transact};
use crate::commands::{Keyspace, Outcome, Scope, Touched, refuse};
use crate::limits::{QUICK_BYTES, WATCHED_KEYS};
use crate::resp::{Args, Replies};
use crate::tenant::{Flag, ServedTenant};

/// A connection's watched keys. Dropping it stops watching them.
#[derive(Default)]
pub struct Watched(Option<Box<Keys>>);

struct Keys {
    served: Arc<ServedTenant>,
    written: Flag,
    hasher: RandomState,
    keys: Vec<(usize, Vec<u8>)>,
    /// In the order of `keys`. Keys that could not be read have none, and so count as changed.
    fingerprints: Vec<u64>,
    size_bytes: usize,
}

impl Watched {
    pub fn size_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |watched| watched.size_bytes)
    }

    pub fn check_room(&self, args: Args) -> Outcome {
        let count = self.0.as_ref().map_or(0, |watched| watched.keys.len());
        if count + args.len() - 1 > WATCHED_KEYS {
            return refuse(format!("ERR a connection can watch at most {WATCHED_KEYS} keys"));
        }
        Ok(())
    }

    /// Starts watching the keys that `args` name, and takes their fingerprints.
    pub async fn add(&mut self, login: &mut Login, database: usize, args: Args<'_>) -> Result<()> {
        let served = login.served.clone();
        let mut watched = self.0.take().unwrap_or_else(|| {
            let (written, hasher, keys, fingerprints, size_bytes) = Default::default();
            let served = served.clone();
            Box::new(Keys { served, written, hasher, keys, fingerprints, size_bytes })
        });
        for key in args.from(1) {
            if served.watches.add(database, key, &watched.written) {
                watched.keys.push((database, key.to_vec()));
                watched.size_bytes += 2 * key.len() + 128;
            }
        }
        if args.size_bytes() <= QUICK_BYTES
            && served.is_open(database, false)
            && let Some(read) = login.attempt(|scope| watched.read_new(scope, database))
        {
            self.0 = Some(watched);
            return read;
        }
        let work =
            move |scope: &Scope, _: &mut Replies| Ok((watched.read_new(scope, database), watched));
        let (read, watched) = login.offload(&mut Replies::default(), work).await?;
        self.0 = Some(watched);
        read
    }

    pub fn is_unchanged(&self, scope: &Scope, txn: &mut Transaction) -> Result<bool> {
        let Some(watched) = &self.0 else { return Ok(true) };
        Ok(watched.read_from(0, scope, txn)? == watched.fingerprints
            && !watched.written.load(SeqCst))
    }
}

impl Keys {
    fn read_from(&self, first: usize, scope: &Scope, txn: &mut Transaction) -> Result<Vec<u64>> {
        let mut untouched = Touched::new();
        let read = |(database, key): &(usize, Vec<u8>)| {
            let mut keys = Keyspace::new(scope, *database, Some(txn), &mut untouched)?;
            let (held, lasts) = (keys.get(key)?, keys.ttl(key)? == Some(Ttl::Never));
            Ok(self.hasher.hash_one((held.as_ref().map(|held| held.bytes()), lasts)))
        };
        self.keys[first..].iter().map(read).collect()
    }

    fn read_new(&mut self, scope: &Scope, database: usize) -> Result<()> {
        scope.served.database(database, false)?;
        let first = self.fingerprints.len();
        let new = transact(scope, &mut Replies::default(), |txn, _, _| {
            self.read_from(first, scope, txn)
        })?;
        self.fingerprints.extend(new);
        Ok(())
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        self.keys
            .iter()
            .for_each(|(database, key)| self.served.watches.remove(*database, key, &self.written));
    }
}
