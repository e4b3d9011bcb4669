//! Keeps the allocator from holding on to what the cache has freed.
//!
//! glibc has a heap for each thread. When the threads that fill the cache change, one heap empties
//! while another grows, and the process would keep both at their largest.

use parking_lot::Mutex;
use std::time::Instant;

/// Trimming takes at most one part in this many of the time, however large the program's heap is.
const SHARE_OF_TIME: u32 = 100;
/// The cache must have freed one part in this many of its size.
const TURNOVER: u64 = 8;

#[derive(Debug, Default)]
pub struct HeapTrimmer(Mutex<(Option<Instant>, u64)>);

impl HeapTrimmer {
    /// `evicted_bytes` is all that a cache of `cache_bytes` has ever evicted.
    pub fn trim_if_due(&self, evicted_bytes: u64, cache_bytes: usize) {
        let ((not_before, evicted_then), began) = (&mut *self.0.lock(), Instant::now());
        let has_turned_over = evicted_bytes.saturating_sub(*evicted_then)
            > (cache_bytes as u64 / TURNOVER).max(4 << 20);
        if has_turned_over && not_before.is_none_or(|at| at <= began) {
            kv_wal::hints::release_free_memory();
            (*not_before, *evicted_then) =
                (Some(began + began.elapsed() * SHARE_OF_TIME), evicted_bytes);
        }
    }
}
