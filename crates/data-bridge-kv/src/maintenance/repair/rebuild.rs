//! Writes a new volume from the remains of one: the base's intact rows, and then the log over them.

use super::catalog::Catalog;
use super::remains::Remains;
use crate::base::Loader;
use crate::base::salvage::Table;
use crate::engine::Directory;
use crate::maintenance::report::{Damage, Owner, RepairReport, document_ids};
use crate::maintenance::values;
use crate::maintenance::volume_builder::VolumeBuilder;
use crate::model::catalog::Listing;
use crate::model::op::Op;
use crate::model::{
    Bounds, Compression, Entry, Expiry, Key, Kind, Layout, Result, Row, Span, TableId,
};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a repair did to one tenant.
#[derive(Debug, Default)]
pub struct Tally {
    pub healed_rows: u64,
    pub lost_rows: u64,
    pub losses: u64,
    /// Whether it may have given out lease tokens that it no longer knows of.
    pub leases_in_doubt: bool,
}

/// By name, the tenants whose volumes were rebuilt.
pub type Tallies = BTreeMap<String, Tally>;

/// One repair in progress.
pub struct Repair<'a> {
    pub directory: &'a Directory,
    pub staging: &'a Directory,
    pub layout: Layout,
    pub now_us: u64,
    /// The memory for a commit, and the compression.
    pub tuning: (usize, Compression),
    pub batch_bytes: usize,
    pub report: RepairReport,
    pub tallies: Tallies,
}

/// Replayed rows that await the loader: the last version of each key.
#[derive(Default)]
struct Batch {
    tables: BTreeMap<TableId, BTreeMap<Key, Entry>>,
    bytes: usize,
}

/// What became of one table's rows.
#[derive(Default)]
struct Fate {
    withheld_rows: AtomicU64,
    /// Rows that the log brought back into the places that were lost.
    replayed_rows: u64,
    /// Keys whose last write is in a damaged record.
    unsure: BTreeSet<Key>,
    values: Values,
}

/// What became of the values that are in damaged files.
#[derive(Default)]
struct Values {
    lost: BTreeSet<Key>,
    mended_rows: u64,
    /// The base's rows of the keys for which the log has a pointer that cannot be read.
    stand_ins: BTreeMap<Key, Entry>,
}

impl Repair<'_> {
    /// `tenant` is the name of the volume's own, or empty for the root.
    pub(super) fn rebuild(
        &mut self,
        remains: &Remains,
        catalog: &Catalog,
        tenant: &str,
        builder: &mut VolumeBuilder<'_>,
    ) -> Result<()> {
        let unknown = catalog.families.keys().filter(|id| !remains.tables.contains_key(id));
        let unknown: Vec<_> = unknown.map(|id| (*id, remains.base.check(*id))).collect();
        let tables: BTreeMap<_, _> =
            remains.tables.iter().chain(unknown.iter().map(|(id, table)| (id, table))).collect();
        let mut fates = BTreeMap::new();
        for (&id, (tenant, Owner { family, kind, .. })) in &catalog.families {
            builder.list(Listing::Family { tenant: *tenant, name: family, kind: *kind, table: id });
            let Fate { withheld_rows, values, .. } = fates.entry(id).or_default();
            let withheld = || _ = withheld_rows.fetch_add(1, Relaxed);
            let entries = remains.base.entries(tables[&id], &withheld).into_iter().flatten();
            let dangling = remains.dangling.get(&id);
            let whole = |entry: Result<Entry>| {
                let entry = entry?;
                if entry.expiry != Expiry::DELETED
                    && dangling.is_some_and(|it| it.contains(entry.key()))
                {
                    values.stand_ins.insert(entry.key().into(), entry.clone());
                }
                self.whole(remains, entry, values)
            };
            builder.loader.copy(id, entries.map(whole), self.now_us)?;
        }
        self.replay(remains, &tables, &mut fates, &mut builder.loader)?;

        self.describe(remains, catalog, tenant);
        let own = (!tenant.is_empty()).then_some(tenant);
        let shared = catalog
            .tenants
            .values()
            .map(String::as_str)
            .filter(|_| self.layout == Layout::SingleFile);
        for name in Vec::from_iter(shared.chain(own)) {
            let tally = self.tallies.entry(name.to_owned()).or_default();
            tally.losses += u64::from(catalog.is_partial);
            // With no manifest, nothing tells how far the log went.
            tally.leases_in_doubt = catalog.is_partial || remains.note.is_none();
        }
        for (id, (_, owner)) in &catalog.families {
            self.account(owner, tables[id], &fates[id], remains.log_covers(*id));
        }
        Ok(())
    }

    /// The entry with its value. If that is lost, it notes the key and gives a deletion.
    fn whole(&self, remains: &Remains, entry: Entry, values: &mut Values) -> Result<Entry> {
        let is_live = entry.expiry.is_live(|| self.now_us);
        let whole = if is_live { remains.resolve(entry.clone())? } else { None };
        values.mended_rows += u64::from(matches!(whole, Some((_, true))));
        values.lost.extend((is_live && whole.is_none()).then(|| entry.key().into()));
        Ok(whole.map_or_else(|| Entry::new(Row::deleted(entry.key())), |(whole, _)| whole))
    }

    fn replay(
        &self,
        remains: &Remains,
        tables: &BTreeMap<&TableId, &Table>,
        fates: &mut BTreeMap<TableId, Fate>,
        loader: &mut Loader,
    ) -> Result<()> {
        let flush = |batch: Batch, fates: &mut BTreeMap<TableId, Fate>, loader: &mut Loader| {
            batch.tables.into_iter().try_for_each(|(id, rows)| {
                let heals = |entry: &&Entry| {
                    entry.expiry.is_live(|| self.now_us) && tables[&id].has_lost(entry.key())
                };
                let healed = rows.values().filter(heals).count() as u64;
                fates.entry(id).and_modify(|fate| fate.replayed_rows += healed);
                loader.apply(id, rows.into_values(), self.now_us)
            })
        };
        let mut batch = Batch::default();
        remains.replay(|op, sure| {
            if let Op::DeleteRange(id, start, end) = op
                && let Some(fate) = fates.get_mut(&id)
            {
                let bounds = Span::new(start, end).bounds();
                let keys = (bounds.start.clone(), bounds.end.clone());
                fate.unsure.extract_if(keys.clone(), |_| true).for_each(drop);
                fate.values.lost.extract_if(keys.clone(), |_| true).for_each(drop);
                batch.tables.entry(id).or_default().extract_if(keys, |_, _| true).for_each(drop);
                return loader.remove_span(id, &bounds);
            }
            let Op::Put(id, row) = op else { return Ok(()) };
            let Some(fate) = fates.get_mut(&id) else { return Ok(()) };
            match sure {
                true => fate.unsure.remove(row.key),
                false => fate.unsure.insert(row.key.into()),
            };
            let was_valueless = fate.values.lost.remove(row.key);
            let mut entry = Entry::new(row);
            // A pointer only changes an expiry. The base has the same value, wherever collection has
            // moved it, or else a newer one that a later record sets anyway.
            if let Some(stored) = fate.values.stand_ins.get(row.key).filter(|_| row.is_pointer)
                && remains.resolve(entry.clone())?.is_none()
            {
                entry = Entry::new(Row { expiry: row.expiry, ..stored.row() });
            }
            let entry = self.whole(remains, entry, &mut fate.values)?;
            fate.replayed_rows += u64::from(was_valueless && entry.expiry != Expiry::DELETED);
            batch.bytes += row.key.len() + entry.bytes.len() + 4 * size_of::<Entry>();
            batch.tables.entry(id).or_default().insert(row.key.into(), entry);
            if batch.bytes < self.batch_bytes {
                return Ok(());
            }
            flush(std::mem::take(&mut batch), fates, loader)
        })?;
        flush(batch, fates, loader)
    }

    /// Reports what is wrong with the volume, and the losses that belong to no family.
    fn describe(&mut self, remains: &Remains, catalog: &Catalog, tenant: &str) {
        let report = &mut self.report;
        report.damage.extend(remains.damage.iter().map(|damage| damage.clone().of(tenant, "")));
        for (id, table) in &remains.tables {
            let unlisted = Owner::unlisted(tenant, *id);
            let owner = catalog.families.get(id).map_or(&unlisted, |(_, owner)| owner);
            report.damage.extend(owner.claim_all(table, &remains.base.path));
            let faults = remains.value_faults.get(id).into_iter();
            report.damage.extend(faults.flat_map(|it| values::report(it, owner, remains.values())));
        }
        let outline = &remains.outline;
        let records = outline.lost.iter().map(|lost| match lost.end() - lost.start() {
            0 => format!("write {} of the log is lost", lost.start()),
            _ => format!("writes {} to {} of the log are lost", lost.start(), lost.end()),
        });
        let end = outline.lost_end.then(|| format!("any writes after {} are lost", outline.last.0));
        let warn = |lost| format!("{lost}, so any key may be as it was before");
        report.lost.extend(records.chain(end).map(|lost| Damage::new(warn(lost)).of(tenant, "")));
        report.lost.extend(catalog.lost.iter().cloned());
    }

    fn account(&mut self, owner: &Owner, table: &Table, fate: &Fate, log_covers: bool) {
        let single = |key: &Key| Bounds {
            start: Bound::Included(key.clone()),
            end: Bound::Included(key.clone()),
        };
        let ranges =
            table.lost().filter(|_| !log_covers).map(|keys| (keys.clone(), "their rows are lost"));
        let keys =
            fate.unsure.iter().map(|key| (single(key), "removed, as its last write is lost"));
        let keys = keys.chain(
            fate.values.lost.iter().map(|key| (single(key), "removed, as its value is lost")),
        );
        // Whatever else a collection holds is derived from its documents.
        let matters =
            |keys: &Bounds| owner.kind != Kind::Collection || document_ids(keys).is_some();
        let lost = ranges.chain(keys).filter(|(keys, _)| matters(keys));
        let lost: Vec<_> =
            lost.map(|(keys, why)| owner.claim(Damage::new(why), Some(&keys))).collect();

        let unread = table.unread_rows() + fate.withheld_rows.load(Relaxed);
        let unhealed = if log_covers { 0 } else { unread.saturating_sub(fate.replayed_rows) };
        let lost_rows = if lost.is_empty() {
            0
        } else {
            unhealed + (fate.unsure.len() + fate.values.lost.len()) as u64
        };
        let healed_rows = table.healed_rows() + fate.values.mended_rows + fate.replayed_rows;
        let tally: &mut Tally = self.tallies.entry(owner.tenant.clone()).or_default();
        tally.healed_rows += healed_rows;
        tally.lost_rows += lost_rows;
        tally.losses += lost.len() as u64;
        tally.leases_in_doubt |= owner.kind == Kind::Internal && !lost.is_empty();
        self.report.healed_rows += healed_rows;
        self.report.lost_rows += lost_rows;
        self.report.lost.extend(lost);
    }
}
