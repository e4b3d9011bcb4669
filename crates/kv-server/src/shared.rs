//! What all the connections of one server share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use data_bridge_kv::internal::{applied_listings, is_follower};
use data_bridge_kv::{ErrorKind, Result, Store, Tenant};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Config;
use crate::limits::OPENING_TENANTS;
use crate::tenant::{Origin, ServedTenant, Share};

pub struct Shared {
    pub store: Store,
    pub config: Config,
    /// Whether the store takes its changes from object storage, and none from clients.
    pub is_follower: bool,
    /// For a follower: an empty tenant, which stands in for those that the writer has not made.
    nobody: Mutex<Option<Tenant>>,
    pub started: Instant,
    pub connections: AtomicUsize,
    /// The one share of all the connections that have no tenant yet.
    pub tenantless: Arc<Share>,
    pub opening: Semaphore,
    /// Held during a backup.
    pub backup: Mutex<()>,
    #[cfg(feature = "lua")]
    pub interpreters: crate::lua::Interpreters,
    tenants: Mutex<HashMap<String, Arc<ServedTenant>>>,
}

impl Shared {
    pub fn new(store: Store, config: Config) -> Shared {
        Shared {
            is_follower: is_follower(&store),
            nobody: Mutex::default(),
            store,
            config,
            started: Instant::now(),
            connections: AtomicUsize::new(0),
            tenantless: Arc::default(),
            opening: Semaphore::new(OPENING_TENANTS),
            backup: Mutex::default(),
            #[cfg(feature = "lua")]
            interpreters: Default::default(),
            tenants: Mutex::default(),
        }
    }

    /// Whether tenants must learn nothing of each other or of the machine.
    pub fn isolates_tenants(&self) -> bool {
        self.config.auth_file.is_some()
    }

    pub fn known_tenant(&self, name: &str) -> Option<Arc<ServedTenant>> {
        let mut tenants = self.tenants.lock();
        if self.is_follower && tenants.get(name)?.is_outdated(&self.store) {
            tenants.remove(name);
        }
        tenants.get(name).cloned()
    }

    /// Opens or creates the tenant, which may wait for the disk.
    pub fn open_tenant(&self, name: String) -> Result<Arc<ServedTenant>> {
        let served = match self.store.tenant(&name) {
            Ok(tenant) if self.is_follower => {
                let origin = Origin::Followed(applied_listings(&tenant).unwrap_or(0));
                ServedTenant::new(tenant, origin)
            }
            Err(error) if self.is_follower && error.kind() == ErrorKind::ReadOnly => {
                ServedTenant::new(self.nobody()?, Origin::Awaited(name.clone()))
            }
            tenant => ServedTenant::new(tenant?, Origin::Own),
        };
        Ok(self.tenants.lock().entry(name).or_insert(Arc::new(served)).clone())
    }

    fn nobody(&self) -> Result<Tenant> {
        let mut nobody = self.nobody.lock();
        let tenant = nobody.take().map_or_else(|| Store::in_memory()?.tenant("absent"), Ok)?;
        Ok(nobody.insert(tenant).clone())
    }

    /// Lets go of handles into something that the embedding program has dropped.
    pub fn forget(&self, stale: &Arc<ServedTenant>) {
        self.tenants.lock().retain(|_, served| !Arc::ptr_eq(served, stale));
    }
}
