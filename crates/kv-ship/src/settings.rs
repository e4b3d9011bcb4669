//! What the user has chosen, and the sizes that follow from it.

use std::sync::Arc;
use std::time::Duration;

/// Is told the bytes that have been fetched, and the bytes that will be.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// The settings of one copy. A simulation shrinks the last four.
#[derive(Clone, derive_more::Debug)]
#[allow(missing_docs)]
pub struct Settings {
    pub url: String,
    pub interval: Duration,
    pub retention: Duration,
    pub backlog_bytes: u64,
    pub takes_over: bool,
    #[debug(skip)]
    pub progress: Option<Progress>,
    /// An object ends with the commit that takes it past this, or past its share of the budget.
    pub object_bytes: usize,
    /// Every so many packs, one is a directory.
    pub directory_packs: u64,
    /// The tenants on one page of an index.
    pub page_tenants: usize,
    /// A tenant's changes must outweigh this, as well as its snapshot, before it gets a new one.
    pub least_snapshot_bytes: u64,
}

impl Settings {
    /// The defaults.
    pub fn new(url: String) -> Settings {
        Settings {
            url,
            interval: Duration::from_secs(1),
            retention: Duration::from_secs(7 * 24 * 3600),
            backlog_bytes: 1 << 30,
            takes_over: false,
            progress: None,
            object_bytes: 16 << 20,
            directory_packs: 128,
            page_tenants: 128,
            least_snapshot_bytes: 256 << 10,
        }
    }

    /// The same, for a store with this memory budget.
    pub(crate) fn fitted_to(&self, budget_bytes: usize) -> Settings {
        let object_bytes = self.object_bytes.min((budget_bytes / 16).max(1 << 20));
        Settings { object_bytes, ..self.clone() }
    }
}
