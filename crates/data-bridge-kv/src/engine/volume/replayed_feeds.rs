//! Gives the records that recovery replays to their tenants' feeds and to the outbox, as their writers did.

use super::{feed_rows, outbox_rows};
use crate::base::{Change, Header};
use crate::engine::Env;
use crate::engine::memory::feed::Feed;
use crate::engine::memory::outbox::Outbox;
use crate::model::catalog::Listing;
use crate::model::kept::{Kept, Outgoing};
use crate::model::op::Op;
use crate::model::{Bounds, Kind, Result, Row, Seq, TableId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// It follows the catalog from record to record.
#[derive(Debug, Default)]
pub struct ReplayedFeeds {
    /// For each table: its tenant's id, and its family's kind and name.
    families: HashMap<TableId, (u64, Kind, String)>,
    /// By the id of their tenants.
    feeds: BTreeMap<u64, Arc<Feed>>,
    /// The feeds that the tenants have already, by their tables.
    known: BTreeMap<TableId, Arc<Feed>>,
    /// The volume's name, which is empty for the root.
    volume: String,
    /// `None` if the store keeps nothing for shipping.
    outbox: Option<Outbox>,
    /// The records up to this one need not be kept.
    shipped: Seq,
    /// The log has no times, so a replayed record counts as written when the store was opened.
    time_us: u64,
}

impl ReplayedFeeds {
    /// For the records after `header`.
    pub fn new(
        (env, volume): (&Env, &str),
        header: &Header,
        known: BTreeMap<TableId, Arc<Feed>>,
    ) -> Result<ReplayedFeeds> {
        let outbox = (env.remote.keeps_changes() && env.read_only.is_none()).then(Outbox::default);
        let shipped = if volume.is_empty() { env.remote.shipped_seq() } else { Seq(0) };
        let (volume, time_us) = (volume.to_owned(), env.remote.opened_us.load(Relaxed));
        let (mut feeds, mut rows) = (
            ReplayedFeeds { known, volume, outbox, shipped, time_us, ..ReplayedFeeds::default() },
            header.rows(TableId::CATALOG, &Bounds::ALL)?,
        );
        while rows.step()? {
            feeds.list(rows.row());
        }
        Ok(feeds)
    }

    fn list(&mut self, row: Row<'_>) {
        let Some(Listing::Family { tenant, name, kind, table }) = Listing::decode(row) else {
            return;
        };
        self.families.insert(table, (tenant, kind, name.to_owned()));
        if let Some(history) = kind.history(name) {
            self.feeds.insert(
                tenant,
                self.known.remove(&table).unwrap_or_else(|| Feed::new(table, history)),
            );
        }
    }

    /// Takes a record that is well formed. Returns the memory that it has added.
    pub fn add(&mut self, seq: Seq, record: &[u8], cut: Seq) -> u64 {
        let ops = || {
            let mut rest = record;
            std::iter::from_fn(move || Op::decode(&mut rest))
        };
        let (tenant, is_catalog) = match ops().next() {
            Some(Op::Put(TableId::CATALOG, row)) => {
                (Listing::family_in(row.key).map(|it| it.0), true)
            }
            _ if self.feeds.is_empty() && self.outbox.is_none() => return 0,
            first => (first.and_then(|op| self.families.get(&op.table())).map(|it| it.0), false),
        };
        let (feed, mut bytes) = (tenant.and_then(|tenant| self.feeds.get(&tenant)), 0);
        let outbox = self.outbox.as_ref().zip(tenant);
        if feed.is_some() || outbox.is_some() {
            let named = |op: Op<'_>| {
                self.families.get(&op.table()).map(|(_, kind, name)| (op.table(), *kind, &**name))
            };
            let kept = Kept::new(seq, ops().filter(|_| !is_catalog).filter_map(named), record);
            if let Some(feed) = feed.filter(|_| kept.has_change()) {
                bytes = kept.most_bytes() as u64;
                feed.add(&kept, cut, u64::MAX);
            }
            match outbox.filter(|_| kept.is_tenants_data()) {
                Some((outbox, _)) if seq <= self.shipped => outbox.pass_over(seq),
                Some((outbox, tenant)) => {
                    bytes += outbox.add(&Outgoing { tenant, time_us: self.time_us, kept }, cut).0
                }
                None => {}
            }
        }
        for op in ops().take_while(|_| is_catalog) {
            match op {
                Op::Put(_, row) => self.list(row),
                _ => self.drop_table(op.table()),
            }
        }
        bytes
    }

    fn drop_table(&mut self, table: TableId) {
        if let Some((tenant, kind, name)) = self.families.remove(&table)
            && kind.history(&name).is_some()
        {
            self.feeds.remove(&tenant);
        }
    }

    /// What a commit on top of `header` must write for the records up to `cut`, which it forgets.
    pub fn take_changes(&self, env: &Env, header: &Header, cut: Seq) -> Vec<Change> {
        let change = |feed: &Arc<Feed>| {
            let change = feed_rows::change(env, header, (feed, cut), env.settings.kept_bytes);
            feed.forget_up_to(cut);
            change
        };
        let of_outbox = self.outbox.as_ref().and_then(|outbox| {
            let change = outbox_rows::change(env, header, (&self.volume, outbox), cut, false);
            outbox.forget_up_to(cut);
            change
        });
        self.feeds
            .values()
            .map(change)
            .filter(|change| !change.entries.is_empty())
            .chain(of_outbox)
            .collect()
    }

    pub fn into_parts(self) -> (Vec<Arc<Feed>>, Outbox) {
        (self.feeds.into_values().collect(), self.outbox.unwrap_or_default())
    }
}
