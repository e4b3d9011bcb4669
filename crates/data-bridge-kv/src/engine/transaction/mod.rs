//! Transactions are optimistic. An attempt reads through a view, and notes what it has read. Its
//! commit is an ordinary write, which the log takes only if none of that has changed since.

mod read_set;
pub mod retries;

use super::read::stored::Need;
use super::write::write_with;
use crate::engine::{
    Call, FamilyState, Generation, Purpose, TenantState, Unsynced, View, Write, WriteCallback,
};
use crate::model::{Bounds, CacheId, Entry, Expiry, Result, Seq};
use read_set::ReadSet;
use retries::Conflict;
use std::sync::Arc;

/// One attempt of a transaction.
#[derive(Debug)]
pub struct Pending {
    pub view: Arc<View>,
    /// Whether it may commit although a row that it has read has expired since.
    pub ignores_expiry: bool,
    validation: Validation,
}

/// Decides, under the log's mutex, whether an attempt may commit.
#[derive(Debug)]
struct Validation {
    tenant: Arc<TenantState>,
    seq: Seq,
    reads: ReadSet,
    valid_until: Expiry,
    /// Why the commit was refused, if it was.
    conflict: Conflict,
}

impl WriteCallback for Validation {
    fn admit(&mut self) -> bool {
        let is_unchanged = self.reads.is_unchanged(&self.tenant.recent_writes, self.seq);
        self.conflict = if is_unchanged { Conflict::Expired } else { Conflict::Written };
        is_unchanged && self.valid_until.is_live(|| self.tenant.env.clock.now_us())
    }
}

impl Drop for Validation {
    fn drop(&mut self) {
        self.tenant.recent_writes.end(self.seq);
    }
}

impl Pending {
    pub fn begin(call: Call<'_>, tenant: &Arc<TenantState>) -> Result<Pending> {
        let view = View::new(call, tenant, Purpose::Transaction)?;
        let validation = Validation {
            tenant: tenant.clone(),
            seq: view.seq,
            reads: ReadSet::default(),
            valid_until: Expiry::NEVER,
            conflict: Conflict::Written,
        };
        Ok(Pending { view, ignores_expiry: false, validation })
    }

    /// Notes a read of the family. One that was made after the view always conflicts.
    fn table(&mut self, family: &Arc<FamilyState>) -> Result<Option<Generation>> {
        let table = self.view.table(self.view.own_call(), family)?;
        self.validation
            .reads
            .add_family(family, table.map_or(CacheId::NONE, |table| table.cache_id));
        Ok(table)
    }

    pub fn get(
        &mut self,
        family: &Arc<FamilyState>,
        key: &[u8],
        need: Need,
    ) -> Result<Option<Entry>> {
        let Some(table) = self.table(family)? else { return Ok(None) };
        let address = self.view.tenant.env.memory.shards.address(table.cache_id, key);
        self.validation.reads.add_key(&address);
        self.view.get_at(self.view.own_call(), family, (table, &address), need)
    }

    /// Makes any other write within `bounds` a conflict.
    pub fn will_scan(&mut self, family: &Arc<FamilyState>, bounds: &Bounds) -> Result<()> {
        if let Some(table) = self.table(family)? {
            self.validation.reads.add_range(table.cache_id, bounds.clone());
        }
        Ok(())
    }

    /// An attempt without writes cannot conflict, as all of its reads were of one moment.
    pub fn commit(
        self,
        call: Call<'_>,
        writes: &[Write<'_>],
    ) -> Result<Result<Unsynced, Conflict>> {
        let Pending { view, ignores_expiry, mut validation } = self;
        if writes.is_empty() {
            return Ok(Ok(view.unsynced()));
        }
        validation.valid_until = if ignores_expiry { Expiry::NEVER } else { view.first_expiry() };
        // The volume stays pinned. The view goes, so that nothing keeps the versions it overwrites.
        let (tenant, _pinned) = (view.tenant.clone(), view.open.clone());
        let read = view.unsynced();
        drop(view);
        tenant.give_way(call)?;
        let written = write_with(call, &tenant, writes, &mut validation)?;
        Ok(written.map(|written| written.or(|| read)).ok_or(validation.conflict))
    }
}
