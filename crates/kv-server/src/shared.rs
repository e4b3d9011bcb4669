//! What all the connections of one server share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use data_bridge_kv::{Result, Store};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Config;
use crate::limits::OPENING_TENANTS;
use crate::tenant::{ServedTenant, Share};

pub struct Shared {
    pub store: Store,
    pub config: Config,
    pub started: Instant,
    pub connections: AtomicUsize,
    /// The one share of all the connections that have no tenant yet.
    pub tenantless: Arc<Share>,
    pub opening: Semaphore,
    /// Held during a backup.
    pub backup: Mutex<()>,
    tenants: Mutex<HashMap<String, Arc<ServedTenant>>>,
}

impl Shared {
    pub fn new(store: Store, config: Config) -> Shared {
        Shared {
            store,
            config,
            started: Instant::now(),
            connections: AtomicUsize::new(0),
            tenantless: Arc::default(),
            opening: Semaphore::new(OPENING_TENANTS),
            backup: Mutex::default(),
            tenants: Mutex::default(),
        }
    }

    /// Whether tenants must learn nothing of each other or of the machine.
    pub fn isolates_tenants(&self) -> bool {
        self.config.passwords.is_some()
    }

    pub fn known_tenant(&self, name: &str) -> Option<Arc<ServedTenant>> {
        self.tenants.lock().get(name).cloned()
    }

    /// Opens or creates the tenant, which may wait for the disk.
    pub fn open_tenant(&self, name: String) -> Result<Arc<ServedTenant>> {
        let served = Arc::new(ServedTenant::new(self.store.tenant(&name)?));
        Ok(self.tenants.lock().entry(name).or_insert(served).clone())
    }

    /// Lets go of handles into something that the embedding program has dropped.
    pub fn forget(&self, stale: &Arc<ServedTenant>) {
        self.tenants.lock().retain(|_, served| !Arc::ptr_eq(served, stale));
    }
}
