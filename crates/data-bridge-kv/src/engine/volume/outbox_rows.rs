//! The part of an outbox that is in the base. A checkpoint writes the records that have not been
//! shipped yet, in the same commit as the rows that they tell of, and removes those that have.
//!
//! Each run of records names the record before its first, and the head names the last record of
//! all. So whatever was shipped or given up, a reader who still needs it is told.

use crate::base::{Change, Header};
use crate::engine::Env;
use crate::engine::memory::feed::Chunk;
use crate::engine::memory::outbox::{CHUNK_BYTES, Outbox};
use crate::model::{Bounds, Entry, Key, Pointer, Result, Row, Seq, Span, TableId};
use crate::shard::OnMiss;
use std::ops::Bound;

/// Before the sequence of a run's last record and the number of the row in its run, both big-endian.
const RECORDS: u8 = b'c';
const HEAD: &[u8] = b"h";
/// A record may be larger than any value, so a run takes as many rows of this size as it needs.
const ROW_BYTES: usize = 4 << 20;

/// What the base has after some record.
pub enum Stored {
    /// They may start earlier.
    Records(Vec<u8>),
    Nothing,
    /// The next record is not kept.
    Gone,
}

fn key_of(last: Seq) -> Key {
    [RECORDS].into_iter().chain(last.0.to_be_bytes()).collect()
}

fn rows_after(seq: Seq) -> Bounds {
    Bounds { start: Bound::Included(key_of(seq.next())), end: Bound::Excluded(HEAD.into()) }
}

fn seq_in(bytes: &[u8]) -> Option<Seq> {
    bytes.first_chunk().map(|bytes| Seq(u64::from_be_bytes(*bytes)))
}

fn head(header: &Header) -> Result<Option<Seq>> {
    let found = header.find(TableId::OUTBOX, HEAD, OnMiss::Cache)?;
    Ok(found.filter(|entry| entry.expiry.is_live(|| 0)).and_then(|entry| seq_in(entry.row().value)))
}

fn bytes_after(header: &Header, seq: Seq) -> Result<u64> {
    let (mut rows, mut bytes) = (header.rows(TableId::OUTBOX, &rows_after(seq))?, 0);
    while rows.step()? {
        bytes += Pointer::row_bytes(rows.row());
    }
    Ok(bytes)
}

/// What a commit on top of `header` must write for the records up to `cut` of the volume `name`.
///
/// If they do not fit the backlog, the oldest are given up, and half of the room is left to others.
pub fn change(
    env: &Env,
    header: &Header,
    (name, outbox): (&str, &Outbox),
    cut: Seq,
    is_low_on_space: bool,
) -> Option<Change> {
    let mut change = Change::of(TableId::OUTBOX, Vec::new());
    if !env.remote.keeps_changes() {
        change.spans.push(Span::new(&[], None));
        return (header.has(TableId::OUTBOX) && !matches!(head(header), Ok(None)))
            .then_some(change);
    }
    let (chunks, marks) = outbox.chunks_up_to(cut);
    // Where the head cannot be read, a reader is told that it may have missed something.
    let head = head(header).map_or(header.position, Option::unwrap_or_default);
    let (mut previous, mut kept) = (head.max(marks.released.min(cut)), &chunks[..]);
    let last = chunks.last().map_or(previous, |chunk| chunk.last);
    let bytes_of = |chunks: &[Chunk]| chunks.iter().map(|it| it.bytes.len() as u64).sum::<u64>();
    let room_bytes = if is_low_on_space { 0 } else { env.remote.room_bytes(name) };
    let mut stored_bytes =
        bytes_after(header, marks.shipped).unwrap_or(u64::MAX).saturating_add(bytes_of(kept));
    let mut removed_up_to = marks.shipped;
    if stored_bytes > room_bytes {
        stored_bytes = bytes_of(kept);
        while let Some(oldest) =
            (stored_bytes > room_bytes / 2).then(|| kept.split_off_first()).flatten()
        {
            (previous, stored_bytes) = (oldest.last, stored_bytes - oldest.bytes.len() as u64);
        }
        removed_up_to = previous;
    }
    env.remote.note_stored(name, stored_bytes);
    let removed = Span::new(&[RECORDS], Some(&key_of(removed_up_to.next())));
    if header
        .rows(TableId::OUTBOX, &removed.bounds())
        .and_then(|mut rows| rows.step())
        .unwrap_or(true)
    {
        change.spans.push(removed);
    }
    add_rows(&mut change.entries, previous, kept);
    change
        .entries
        .extend((last > head).then(|| Entry::new(Row::lasting(HEAD, &last.0.to_be_bytes()))));
    Some(change).filter(|change| !(change.entries.is_empty() && change.spans.is_empty()))
}

fn add_rows(entries: &mut Vec<Entry>, mut previous: Seq, chunks: &[Chunk]) {
    let mut run = Vec::new();
    for (nth, chunk) in chunks.iter().enumerate() {
        if run.is_empty() {
            run.extend(previous.0.to_be_bytes());
        }
        run.extend_from_slice(&chunk.bytes);
        if chunks.get(nth + 1).is_none_or(|next| run.len() + next.bytes.len() > CHUNK_BYTES) {
            for (value, number) in run.chunks(ROW_BYTES).zip(0_u16..) {
                let key = [&key_of(chunk.last)[..], &number.to_be_bytes()].concat();
                entries.push(Entry::new(Row::lasting(&key, value)));
            }
            previous = chunk.last;
            run.clear();
        }
    }
}

pub fn after(header: &Header, reached: Seq) -> Result<Stored> {
    if head(header)?.is_none_or(|head| head <= reached) {
        return Ok(Stored::Nothing);
    }
    let (mut rows, mut run, mut last) =
        (header.rows(TableId::OUTBOX, &rows_after(reached))?, Vec::new(), None);
    while rows.step()? && last.is_none_or(|last| seq_in(&rows.key()[1..]) == Some(last)) {
        last = seq_in(&rows.key()[1..]);
        let entry = Entry::new(rows.row());
        let entry = if entry.is_pointer { header.resolve(entry, OnMiss::Bypass)? } else { entry };
        run.extend_from_slice(entry.row().value);
    }
    Ok(match seq_in(&run) {
        Some(previous) if previous <= reached => {
            run.drain(..size_of::<u64>());
            Stored::Records(run)
        }
        _ => Stored::Gone,
    })
}
