//! One atomic change to a volume's catalog.

use crate::engine::write::write_unweighed;
use crate::engine::{Call, TenantState, Write, WriteCallback};
use crate::model::catalog::Listing;
use crate::model::{Result, Row, Seq, TableId};

#[derive(Default)]
pub struct Change<'a> {
    pub listed: Vec<Listing<'a>>,
    pub unlisted: Vec<Listing<'a>>,
    pub dropped_tables: Vec<TableId>,
    /// Runs under the log's mutex.
    pub on_append: Option<&'a dyn Fn(Seq)>,
}

impl WriteCallback for Change<'_> {
    fn dropped_tables(&self) -> &[TableId] {
        &self.dropped_tables
    }

    fn is_removal(&self) -> bool {
        !self.dropped_tables.is_empty() || !self.unlisted.is_empty()
    }

    fn appended(&mut self, seq: Seq) {
        self.on_append.inspect(|on_append| on_append(seq));
    }
}

impl Change<'_> {
    /// Writes it to the volume of `tenant`. The caller holds that volume's catalog lock.
    pub fn write(mut self, call: Call<'_>, tenant: &TenantState) -> Result<()> {
        let listed = self.listed.iter().map(|listing| (listing.key(), Some(listing.value())));
        let rows: Vec<_> =
            listed.chain(self.unlisted.iter().map(|listing| (listing.key(), None))).collect();
        let writes = rows.iter().map(|(key, value)| {
            let row = value.as_ref().map_or(Row::deleted(key), |value| Row::lasting(key, value));
            Write::new(&tenant.listings.rows, row)
        });
        let unsynced = write_unweighed(call, tenant, &Vec::from_iter(writes), &mut self)?;
        unsynced.unwrap_or_default().wait(call, &tenant.meter)
    }
}

/// Runs `work` under the catalog lock of the tenant's volume. It gets a call that waits for its
/// own syncs, and an id that no tenant or table of the volume has had.
pub fn with_catalog_lock<T>(
    call: Call<'_>,
    tenant: &TenantState,
    work: impl FnOnce(Call<'_>, u64) -> Result<T>,
) -> Result<T> {
    call.check_may_block()?;
    let _lock = tenant.listings.lock.lock();
    tenant.check_usable()?;
    // Whatever takes an id appends a record, so the next sequence is above every id in use.
    let open = tenant.pin(call)?;
    work(Call { deferred: None, ..call }, open.log.last_seq().next().0)
}
