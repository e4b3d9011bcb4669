//! A write of many rows or bytes. It appends its record first, and then installs a few rows at a
//! time, so it never holds a shard lock for long. Its tenant's long-write lock makes it atomic, and
//! its volume's `installing` lock keeps a checkpoint from cutting the log until it is whole.

use super::append::{Append, Attempt, payload, split_gaps};
use super::held::Missing;
use super::request::{Write, WriteCallback};
use super::staged::{Histories, Staged};
use super::writer::Writer;
use crate::engine::tenant::long_write_lock::Exclusive;
use crate::engine::{Call, Delta};
use crate::model::{Expiry, Result, Seq};
use crate::observe::Counter;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The most that any write installs, or copies, while it holds a shard lock.
const SHORT_ROWS: usize = 256;
/// A write of more rows holds so many shards that other tenants' reads would often wait for it. It
/// is long unless that would cost an async call a change of thread.
const FEW_ROWS: usize = 16;
pub const SHORT_BYTES: usize = 256 << 10;

#[inline]
pub fn is_long(call: Call<'_>, writes: &[Write<'_>]) -> bool {
    writes.len() > if call.may_block { FEW_ROWS } else { SHORT_ROWS }
        || writes.iter().map(|write| write.row.bytes()).sum::<usize>() > SHORT_BYTES
}

/// It encodes the record once for all its attempts, and so returns only if a table is missing.
#[inline(never)]
pub fn write(
    writer: &mut Writer<'_>,
    writes: &[Write<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Attempt> {
    writer.call.check_may_block()?;
    let mut rows = writer.stage_all(writes, callback);
    // The sort is stable, so of two rows for one key the later is installed later.
    rows.sort_by_cached_key(|row| row.address.shard());
    loop {
        let exclusive = writer.tenant.begin_long_write(writer.open);
        match attempt(writer, exclusive, &mut rows, callback)? {
            Attempt::Missing(missing) if !matches!(missing, Missing::Table) => {
                writer.acquire(missing)?
            }
            ended => return Ok(ended),
        }
    }
}

/// The rows are in the order of their shards.
pub fn attempt(
    writer: &mut Writer<'_>,
    _exclusive: Exclusive<'_>,
    rows: &mut [Staged<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Attempt> {
    let Writer { call, env, tenant, open, .. } = *writer;
    let mut sample = BTreeMap::new();
    for row in &*rows {
        let table = (std::ptr::from_ref(row.family), row.table, row.address.cache_id);
        sample.entry((table, row.expiry == Expiry::DELETED)).or_insert(row);
    }
    let sample = Vec::from_iter(sample.into_values().cloned());
    // What the rows replace is not known yet, so they pay the most and get the rest back.
    let paid_bytes = rows.iter().map(Staged::most_memory_bytes).sum();
    let payload = payload(env, &writer.record)?;
    let append = Append {
        call,
        tenant,
        open,
        record: &writer.record,
        payload,
        rows: &sample,
        memory_bytes: paid_bytes,
    };

    let _installing = open.installing.read();
    let appending = open.long_append.write();
    open.is_appending_long.store(true, Relaxed);
    let mut log = tenant.lock_log(open);
    let attempt = append.attempt(&mut log, writer.held.as_deref_mut(), || paid_bytes, callback);
    writer.wants_preparing |= log.wants_preparing();
    let is_read = log.is_read_by_snapshot(log.newest_snapshot);
    let active = is_read.then(|| (log.active.clone(), log.newest_snapshot));
    let histories = Histories { cut: log.cut, frozen: log.frozen.clone(), active };
    let delta = log.active.clone();
    drop(log);
    open.is_appending_long.store(false, Relaxed);
    drop(appending);

    let Ok(Attempt::Written(seq)) = attempt else { return attempt };
    tenant.counters.add(Counter::LogBytes, append.log_bytes());
    if let Some(held) = &mut writer.held {
        held.spare = None;
    }
    let keys = rows.iter().map(|row| row.address);
    tenant.recent_writes.note(seq, keys, env.memory.shares.recent_write_bytes());
    rows.chunks(SHORT_ROWS).for_each(|rows| split_gaps(env, &mut open.log.lock(), rows));
    let shards = rows.chunk_by_mut(|a, b| a.address.shard() == b.address.shard());
    let steps = shards.flat_map(|rows| rows.chunks_mut(SHORT_ROWS));
    let used_bytes: u64 = steps.map(|rows| install(writer, rows, seq, &histories, &delta)).sum();
    open.log.lock().credit.memory_bytes += paid_bytes - used_bytes;
    Ok(Attempt::Written(seq))
}

/// Installs rows of one shard, and returns the memory that they have added.
fn install(
    writer: &Writer<'_>,
    rows: &mut [Staged<'_>],
    seq: Seq,
    histories: &Histories,
    delta: &Delta,
) -> u64 {
    // The new bytes are copied before the lock is taken, and the old ones are freed after.
    let copy = |row: &Staged<'_>| Some(Arc::from(&writer.record[row.bytes.clone()]));
    let mut swapped: Vec<Option<Arc<[u8]>>> = rows.iter().map(copy).collect();
    let (mut shard, mut used_bytes) = (writer.lock(&rows[0]), 0);
    for (row, bytes) in rows.iter_mut().zip(&mut swapped) {
        row.look_in(&shard);
        used_bytes += row.memory_bytes(histories.cut, |old| histories.delta_for(old).is_some());
        if row.replaces.is_none_or(|(old, _)| old <= histories.cut) {
            delta.mark_dirty(row.table, &row.address);
        }
        histories.keep_replaced(&shard, row, seq);
        *bytes = bytes.take().and_then(|new| shard.swap(&row.address, new, row.stamp(seq)));
        shard.trim(writer.env.memory.shards.share_bytes());
        row.count(writer.tenant);
    }
    drop(shard);
    used_bytes
}
