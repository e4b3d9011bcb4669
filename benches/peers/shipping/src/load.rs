//! The loads. No value compresses.

use crate::peer::{Peer, TENANTS};
use crate::timing::per_second;
use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const CRUD_KEYS: u64 = 10_000;
const CRUD_BYTES: usize = 1024;
pub const INGEST_ROWS: u64 = 2_000_000;
pub const INGEST_BYTES: usize = 100;

/// It is larger than any window of compression.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 16 << 20];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

pub fn value(tag: u64, bytes: usize) -> &'static [u8] {
    &NOISE[Rng::with_seed(tag).usize(..NOISE.len() - bytes)..][..bytes]
}

pub fn prepare_crud(peer: &impl Peer) -> Result<()> {
    let rows = Vec::from_iter((0..CRUD_KEYS).map(|key| (key, Some(value(key, CRUD_BYTES)))));
    (0..TENANTS).try_for_each(|tenant| peer.write(tenant, &rows))
}

/// 40% reads, 30% creations, 20% updates and 10% deletions, as fast as it goes or at `rate`.
pub fn crud(peer: &impl Peer, workers: usize, rate: Option<f64>, length: Duration) -> Result<f64> {
    let (lanes, began) = ((workers / TENANTS) as u64, Instant::now());
    // Each worker has keys of its own, each with the tag of its last value.
    let states = Vec::from_iter((0..workers).map(|worker| {
        let keys = ((worker / TENANTS) as u64..CRUD_KEYS).step_by(lanes as usize);
        Mutex::new((Rng::with_seed(worker as u64), Vec::from_iter(keys.map(|key| (key, key)))))
    }));
    per_second(workers, length, |worker, count| {
        if let Some(rate) = rate {
            let due = Duration::from_secs_f64(count as f64 * workers as f64 / rate);
            std::thread::sleep(due.saturating_sub(began.elapsed()));
        }
        let ((rng, live), tenant) = (&mut *states[worker].lock(), worker % TENANTS);
        let (place, tag) = (rng.usize(..live.len()), rng.u64(..));
        let key = match rng.u8(..10) {
            0..3 => {
                let key = CRUD_KEYS + count * lanes + (worker / TENANTS) as u64;
                live.push((key, tag));
                key
            }
            3..5 => {
                live[place].1 = tag;
                live[place].0
            }
            5 => return peer.write(tenant, &[(live.swap_remove(place).0, None)]),
            _ => {
                let (key, tag) = live[place];
                ensure!(peer.get(tenant, key)?.as_deref() == Some(value(tag, CRUD_BYTES)));
                return Ok(());
            }
        };
        peer.write(tenant, &[(key, Some(value(tag, CRUD_BYTES)))])
    })
}

/// The keys come in no order.
pub fn ingested_key(nth: u64) -> u64 {
    nth.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8
}

/// Commits of a thousand rows each.
pub fn ingest(peer: &impl Peer) -> Result<()> {
    (0..INGEST_ROWS).step_by(1000).try_for_each(|first| {
        let row = |nth| (ingested_key(nth), Some(value(nth, INGEST_BYTES)));
        peer.write(0, &Vec::from_iter((first..first + 1000).map(row)))
    })
}
