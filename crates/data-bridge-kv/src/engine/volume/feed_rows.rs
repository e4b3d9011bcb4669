//! The part of a feed that is in the base. Checkpoints write it and readers read it through the
//! header, so it commits with the rows that it tells of, and never enters the shards.
//!
//! Each row names the tenant's record before its first. So whatever removes rows, a reader can tell
//! that some are missing.

use crate::base::{Base, Change, Header};
use crate::engine::Env;
use crate::engine::memory::feed::{Chunk, Feed, chunk_bytes};
use crate::model::limits::MAX_VALUE_BYTES;
use crate::model::{Bounds, Entry, Expiry, Key, Pointer, Result, Row, Seq, Span, TableId};
use crate::shard::OnMiss;
use crate::values::ValueFile;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

/// Before the sequence of a row's last record, big-endian.
const RECORDS: u8 = b'c';
/// Holds a sequence up to which checkpoints have taken the records, or given them up.
const HEAD: &[u8] = b"h";
/// Expires when the feed is no longer wanted. It is an ordinary write.
pub const WANTED: &[u8] = b"w";
const SEQ_BYTES: usize = size_of::<u64>();

/// What the base has after some record.
pub enum Stored {
    /// Records from this offset on, and the sequence of the last.
    Records(Arc<[u8]>, usize, Seq),
    Nothing,
    /// The next record has been given up.
    Gone,
}

fn key_of(last: Seq) -> Key {
    [RECORDS].into_iter().chain(last.0.to_be_bytes()).collect()
}

fn rows_after(seq: Seq) -> Bounds {
    Bounds { start: Bound::Excluded(key_of(seq)), end: Bound::Excluded([RECORDS + 1][..].into()) }
}

fn rows_up_to(last: Seq) -> Span {
    Span::new(&[RECORDS], Some(&key_of(last.next())))
}

fn seq_in(bytes: &[u8]) -> Option<Seq> {
    bytes.first_chunk().map(|bytes| Seq(u64::from_be_bytes(*bytes)))
}

fn head(header: &Header, table: TableId) -> Result<Seq> {
    let found = header.find(table, HEAD, OnMiss::Cache)?;
    Ok(found.and_then(|entry| seq_in(entry.row().value)).unwrap_or_default())
}

/// What a commit on top of `header` must write for the feed's records up to `cut`.
///
/// It keeps the newest `share_bytes`, and all that a reader who has kept up so far still needs,
/// unless the share is 0.
/// A record that no row could hold is given up, with all before it.
pub fn change(env: &Env, header: &Header, (feed, cut): (&Feed, Seq), share_bytes: u64) -> Change {
    let ((chunks, given_up_to), mut change) =
        (feed.chunks_up_to(cut), Change::of(feed.table, Vec::new()));
    let given_up_to = given_up_to.min(cut);
    // If the head cannot be read, readers are told that they may have missed something.
    let before_first = chunks.first().map_or(Seq(0), |chunk| Seq(chunk.first.0 - 1));
    let head = head(header, feed.table).unwrap_or(before_first);
    let last = chunks.last().map_or(given_up_to, |chunk| chunk.last);
    if chunks.is_empty() && last <= head {
        return change;
    }
    let needed_after = feed
        .readers()
        .into_iter()
        .filter(|reached| *reached >= head.max(given_up_to) && share_bytes > 0)
        .min();
    let mut kept_bytes = 0;
    let is_left_out = |chunk: &Chunk| {
        kept_bytes += chunk.bytes.len() as u64;
        chunk.bytes.len() > MAX_VALUE_BYTES - SEQ_BYTES
            || (kept_bytes > share_bytes
                && needed_after.is_none_or(|reached| chunk.last <= reached))
    };
    let (mut previous, mut rest) = (head.max(given_up_to), &chunks[..]);
    if let Some(at) = chunks.iter().rposition(is_left_out) {
        (previous, rest) = (chunks[at].last, &chunks[at + 1..]);
    }
    change.spans.extend((previous > head).then(|| rows_up_to(previous)));
    let (expiry, mut value) =
        (Expiry::after(env.clock.now_us(), env.settings.kept_age), Vec::new());
    for (nth, chunk) in rest.iter().enumerate() {
        if value.is_empty() {
            value.extend(previous.0.to_be_bytes());
        }
        value.extend_from_slice(&chunk.bytes);
        if rest
            .get(nth + 1)
            .is_none_or(|next| value.len() + next.bytes.len() > chunk_bytes(share_bytes))
        {
            change.entries.push(Entry::new(Row::new(&key_of(chunk.last), &value, expiry)));
            previous = chunk.last;
            value.clear();
        }
    }
    change.entries.push(Entry::new(Row::lasting(HEAD, &last.0.to_be_bytes())));
    change
}

/// Adds `of_feeds` to `changes`, and writes the large values of both. A feed's go into a file of
/// their own, as they are soon garbage. The result holds the files.
pub fn separate(
    base: &mut Base,
    changes: &mut Vec<Change>,
    mut of_feeds: Vec<Change>,
) -> Result<Vec<Arc<ValueFile>>> {
    let mut held = base.separate(changes)?;
    held.append(&mut base.separate(&mut of_feeds)?);
    let tables = BTreeSet::from_iter(of_feeds.iter().map(|change| change.table));
    let written = changes.extract_if(.., |change| tables.contains(&change.table));
    let mut written = BTreeMap::from_iter(written.map(|change| (change.table, change)));
    for mut change in of_feeds {
        // The one key that is written in the ordinary way comes after the others.
        if let Some(Change { mut spans, mut entries, .. }) = written.remove(&change.table) {
            change.spans.append(&mut spans);
            change.entries.append(&mut entries);
        }
        changes.push(change);
    }
    Ok(held)
}

/// The records that it gives may start before `reached`.
pub fn after(header: &Header, table: TableId, reached: Seq, now_us: u64) -> Result<Stored> {
    if head(header, table)? <= reached {
        return Ok(Stored::Nothing);
    }
    let mut rows = header.rows(table, &rows_after(reached))?;
    while rows.step()? {
        if rows.expiry().is_live(|| now_us) {
            let entry = Entry::new(rows.row());
            let entry =
                if entry.is_pointer { header.resolve(entry, OnMiss::Bypass)? } else { entry };
            let (Row { key, value, .. }, start) =
                (entry.row(), usize::from(entry.key_bytes) + SEQ_BYTES);
            let last = seq_in(value).filter(|previous| *previous <= reached).and(seq_in(&key[1..]));
            return Ok(last.map_or(Stored::Gone, |last| Stored::Records(entry.bytes, start, last)));
        }
    }
    Ok(Stored::Gone)
}

/// The oldest rows, without which the feed would be within `share_bytes`.
pub fn excess(header: &Header, table: TableId, share_bytes: u64) -> Result<Option<Span>> {
    let mut left_bytes = header.states.get(&table).map_or(0, |state| state.bytes);
    let (mut rows, mut last) = (header.rows(table, &rows_after(Seq(0)))?, None);
    while left_bytes > share_bytes && rows.step()? {
        left_bytes = left_bytes.saturating_sub(Pointer::row_bytes(rows.row()));
        last = seq_in(&rows.key()[1..]);
    }
    Ok(last.map(rows_up_to))
}
