//! The hit rate that each budget would give.
//!
//! The depths say what a cache of entries alone would answer. But each miss brings in pages of the
//! tree, and a page that many keys share outlasts their entries. So the entries get only what those
//! pages leave. How much of the tree is kept in that way is found from the hit rate that was seen.

use super::census::Vitals;
use super::text::ratio;
use crate::observe::{Depths, scales};
use serde::{Deserialize, Serialize};

/// The entries keep about this share of the cache, however many pages compete with them.
const LEAST_ENTRY_SHARE: f64 = 0.15;
/// A page in memory also has the offsets of its rows, its free space, and a slot.
const PAGE_OVERHEAD: f64 = 1.25;
/// The curve may be this far below the hit rate that was seen.
const TOLERANCE: f64 = 0.02;
/// By chance, a sample can have this much more than its share of the keys that miss.
const SAMPLING_ERROR: f64 = 1.07;

/// The share of reads that memory would answer under one budget. It is an estimate, from a bounded
/// sample of the keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BudgetPoint {
    /// The memory budget.
    pub budget_bytes: u64,
    /// A share of 1.
    pub hit_rate: f64,
}

/// The curve for a stretch of time that had these `depths`, `hits` and `misses`.
pub(super) fn curve(
    vitals: &Vitals,
    depths: Depths,
    (hits, misses): (u64, u64),
) -> Vec<BudgetPoint> {
    // A sample that holds a hot key, or lacks it, has far too many reads or too few. Its misses
    // are spread over many keys, so they are counted against the true number of reads.
    let (reads, scales) = ((hits + misses) as f64, scales());
    let missed_at =
        |point: usize| ratio(depths[point + 1..].iter().sum::<u64>() as f64, reads).min(1.0);
    let missed = |scale: f64, pages: f64| {
        let room = (scale - pages).max(scale * LEAST_ENTRY_SHARE);
        let above = scales.partition_point(|it| *it < room).clamp(1, scales.len() - 1);
        let part = (room - scales[above - 1]) / (scales[above] - scales[above - 1]);
        missed_at(above - 1) * (1.0 - part) + missed_at(above) * part
    };
    let tree = ratio(vitals.tree_bytes as f64 * PAGE_OVERHEAD, vitals.cache_limit_bytes as f64);
    let mut guesses =
        [tree].into_iter().chain((1..=16).rev().map(|it| tree.min(f64::from(it) / 20.0)));
    let most_missed = ratio(misses as f64, reads) * SAMPLING_ERROR + TOLERANCE;
    let fits = |pages: &f64| missed(1.0, *pages) <= most_missed;
    let pages = guesses.find(fits).unwrap_or(0.0);
    let point = |scale: f64| BudgetPoint {
        budget_bytes: (vitals.budget_bytes as f64 * scale) as u64,
        hit_rate: ((1.0 - missed(scale, pages)) * 1e4).round() / 1e4,
    };
    scales.into_iter().filter(|scale| *scale >= 0.25).map(point).collect()
}
