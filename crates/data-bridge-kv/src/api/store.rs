//! The store's handle.

use crate::engine::{Engine, Settings, call};
use crate::{Durability, ErrorKind, Family, Layout, Options, Result, Tenant};
use std::path::Path;
use std::sync::Arc;

/// Closes the engine when the last handle goes. Scans, snapshots and background threads hold the
/// engine itself, and so do not keep the store open.
#[derive(Debug)]
struct Owner(Arc<Engine>);

impl Drop for Owner {
    fn drop(&mut self) {
        match call::plain(|| self.0.close()) {
            Err(error) if error.kind() != ErrorKind::Closed => {
                tracing::error!(%error, "the store did not close cleanly");
            }
            _ => {}
        }
    }
}

/// An open store: a cheap handle to share between threads.
///
/// It stays open while any `Store`, [`Tenant`] or [`Family`] of it is left, or until
/// [`Store::close`].
///
/// ```
/// let store = data_bridge_kv::Store::in_memory()?;
/// store.tenant("acme")?.family("users")?.set("ada", "admin")?;
/// assert_eq!(store.tenants()?, ["acme"]);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Store(Arc<Owner>);

impl Store {
    pub(crate) fn new(engine: Arc<Engine>) -> Store {
        Store(Arc::new(Owner(engine)))
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }

    /// Opens or makes the store in `dir`, with the default [`Options`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Store> {
        Options::new().open(dir)
    }

    /// A store with the same API and no files.
    pub fn in_memory() -> Result<Store> {
        Engine::open(Settings::default(), None).map(Store::new)
    }

    /// How its tenants map to files.
    pub fn layout(&self) -> Layout {
        self.engine().layout
    }

    /// The durability that it was opened with.
    pub fn durability(&self) -> Durability {
        self.engine().durability()
    }

    /// The tenant `name`, made on first use. A name is 1 to 255 bytes of any UTF-8.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        Ok(Tenant { state: self.engine().tenant(name)?, store: self.clone() })
    }

    /// The tenant `name`, if there is one.
    pub fn existing_tenant(&self, name: &str) -> Result<Option<Tenant>> {
        Ok(self.engine().find_tenant(name)?.map(|state| Tenant { state, store: self.clone() }))
    }

    /// The family `name` of the tenant `"default"`, made on first use.
    pub fn family(&self, name: &str) -> Result<Family> {
        crate::model::limits::check_name("family", name)?;
        self.tenant("default")?.family(name)
    }

    /// The tenants' names, sorted.
    pub fn tenants(&self) -> Result<Vec<String>> {
        Ok(self.engine().all_tenants()?.iter().map(|tenant| tenant.name.clone()).collect())
    }

    /// Removes a tenant and all that it holds; its handles then get `Dropped`. `false` if there
    /// was none.
    pub fn drop_tenant(&self, name: &str) -> Result<bool> {
        self.engine().drop_tenant(name)
    }

    /// Makes every earlier write survive power loss.
    pub fn sync(&self) -> Result<()> {
        self.engine().sync()
    }

    /// Moves the log into the base files. That also happens by itself, in the background.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine().checkpoint_all()
    }

    /// Checkpoints, closes the files and releases the lock. Other handles then get `Closed`.
    /// Dropping the last handle does the same, but cannot report an error.
    pub fn close(self) -> Result<()> {
        call::plain(|| self.engine().close())
    }
}
