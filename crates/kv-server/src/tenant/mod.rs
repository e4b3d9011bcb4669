//! What the connections of one tenant share: its databases, watches, cursors and fair share.

mod cursors;
mod share;
mod watches;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use data_bridge_kv::internal::{applied_listings, family_or_empty, new_collections};
use data_bridge_kv::{Collection, Family, Result, Store, Tenant};
use parking_lot::{Mutex, RecursiveRwLock, RecursiveRwLockReadGuard};

pub use cursors::Cursors;
pub use share::{Reservation, Share, cost};
pub use watches::{Flag, Watches};

use crate::limits::DATABASES;

/// Who makes and drops a tenant and its families.
#[derive(Debug)]
pub enum Origin {
    /// The server.
    Own,
    /// The writer that the store follows, which had done so this often when the tenant was opened.
    Followed(u64),
    /// That writer, which has not made the tenant of this name yet. An empty one stands in.
    Awaited(String),
}

#[derive(Debug)]
pub struct ServedTenant {
    pub tenant: Tenant,
    origin: Origin,
    pub share: Arc<Share>,
    pub watches: Watches,
    pub cursors: Mutex<Cursors>,
    #[cfg(feature = "lua")]
    pub scripts: crate::lua::Scripts,
    /// Held by its one request whose scripts have the full allowance, which bounds its memory and cores.
    /// It is taken before any other lock, and before the transaction stops the clock.
    pub script_turn: Mutex<()>,
    databases: [OnceLock<Database>; DATABASES],
    /// It is taken for writing to give a database its collection. It is recursive so that readers
    /// on the runtime never queue behind a writer that is waiting for a slow reader.
    collections_lock: RecursiveRwLock<()>,
    /// How many of the tenant's new collections the databases have been told of.
    noticed_collections: AtomicU64,
}

/// Database `N` is the family `N` and, once it has held a document, the collection `N.json`.
#[derive(Debug)]
pub struct Database {
    pub strings: Family,
    pub documents: OnceLock<Collection>,
}

impl ServedTenant {
    pub fn new(tenant: Tenant, origin: Origin) -> ServedTenant {
        ServedTenant {
            tenant,
            origin,
            share: Arc::default(),
            watches: Watches::default(),
            cursors: Mutex::default(),
            #[cfg(feature = "lua")]
            scripts: Default::default(),
            script_turn: Mutex::default(),
            databases: Default::default(),
            collections_lock: RecursiveRwLock::default(),
            noticed_collections: AtomicU64::new(0),
        }
    }

    pub fn name(&self) -> &str {
        if let Origin::Awaited(name) = &self.origin { name } else { self.tenant.name() }
    }

    /// Whether a follower must open the tenant again, to see what the writer has made or dropped.
    pub fn is_outdated(&self, store: &Store) -> bool {
        match &self.origin {
            Origin::Own => false,
            Origin::Followed(count) => {
                applied_listings(&self.tenant).is_none_or(|now| now != *count)
            }
            Origin::Awaited(name) => matches!(store.existing_tenant(name), Ok(Some(_))),
        }
    }

    /// While this is held no database gets its collection. So a command that found none cannot
    /// write a string under a key that has just become a document's.
    pub fn freeze_collections(&self) -> RecursiveRwLockReadGuard<'_, ()> {
        self.collections_lock.read()
    }

    pub fn if_open(&self, number: usize) -> Option<&Database> {
        self.databases[number].get()
    }

    pub fn is_open(&self, number: usize, with_documents: bool) -> bool {
        let is_current = || self.noticed_collections.load(Relaxed) == new_collections(&self.tenant);
        self.if_open(number)
            .is_some_and(|open| open.documents.get().is_some() || (!with_documents && is_current()))
    }

    /// Gives the open databases any collections that `dbkv` has made beside the server. It may wait.
    pub fn notice_collections(&self) -> Result<()> {
        let count = new_collections(&self.tenant);
        if self.noticed_collections.load(Relaxed) < count {
            let names = self.tenant.collections()?;
            let open = (0..DATABASES).filter(|number| self.databases[*number].get().is_some());
            for number in open.filter(|number| names.contains(&format!("{number}.json"))) {
                self.database(number, true)?;
            }
            self.noticed_collections.fetch_max(count, Relaxed);
        }
        Ok(())
    }

    /// The database `number`. Unless it is open already, this writes and may wait for the disk.
    pub fn database(&self, number: usize, with_documents: bool) -> Result<&Database> {
        let collection = || format!("{number}.json");
        let database = match self.databases[number].get() {
            Some(database) => database,
            None => {
                let strings = match self.origin {
                    Origin::Followed(_) => family_or_empty(&self.tenant, &number.to_string())?,
                    _ => self.tenant.family(&number.to_string())?,
                };
                let existing = self.tenant.existing_collection(&collection())?;
                let documents = existing.map(OnceLock::from).unwrap_or_default();
                self.databases[number].get_or_init(|| Database { strings, documents })
            }
        };
        if with_documents && database.documents.get().is_none() {
            let documents = self.tenant.collection(&collection())?;
            let _alone = self.collections_lock.write();
            database.documents.get_or_init(|| documents);
        }
        Ok(database)
    }
}
