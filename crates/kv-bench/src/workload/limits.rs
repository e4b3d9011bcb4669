//! The bounds on a workload. Past them it is refused before anything is allocated.

use std::ops::RangeInclusive;

use crate::text::units::grouped;

pub(crate) const TENANTS: RangeInclusive<usize> = 1..=10_000;
/// Each worker is a thread, so this bounds those of all tenants together.
pub(crate) const WORKERS: RangeInclusive<usize> = 1..=10_000;
pub(crate) const RECORDS: RangeInclusive<usize> = 0..=1_000_000_000;
pub(crate) const ONE_SHARD_RECORDS: RangeInclusive<usize> = 1..=10_000;
pub(crate) const VALUE_BYTES: RangeInclusive<usize> = 0..=64 << 20;
pub(crate) const KEY_BYTES: usize = 65_535;
pub(crate) const SCAN_ROWS: RangeInclusive<usize> = 1..=1_000_000;
pub(crate) const OPEN_TENANTS: RangeInclusive<usize> = 1..=1_000_000;
pub(crate) const MEMORY_BUDGET: RangeInclusive<usize> = 1 << 20..=usize::MAX / 16;
pub(crate) const OPERATIONS: RangeInclusive<usize> = 0..=u32::MAX as usize;
/// The documents that a replayed query reads. One that read more is cut down to this.
pub(crate) const QUERY_DOCUMENTS: u32 = 1_000_000;
pub(crate) const INDEXES: RangeInclusive<usize> = 0..=1000;
pub(crate) const RATE: RangeInclusive<f64> = 0.001..=1e9;
/// The requests that one row of a trace stands for.
pub(crate) const REPEATS: RangeInclusive<usize> = 1..=1_000_000;
/// Each worker holds one value to write, and this bounds their total size.
pub(crate) const BUFFER_BYTES: u64 = 4 << 30;

pub(crate) fn within(
    count: impl TryInto<usize> + ToString,
    range: RangeInclusive<usize>,
) -> Result<usize, String> {
    let written = count.to_string();
    count.try_into().ok().filter(|count| range.contains(count)).ok_or_else(|| {
        format!(
            "{written} is outside the limits of {} to {}",
            grouped(*range.start() as f64),
            grouped(*range.end() as f64)
        )
    })
}
