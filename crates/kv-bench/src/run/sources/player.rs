//! Plays one worker's share of a trace.
//!
//! Left alone, a client that only reads would run far ahead of one that writes, and the mix would no longer be the trace's. So no
//! worker may be much further into the trace than the slowest, unless each request has its own time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::spool::{Cursor, spool_error};
use crate::Result;
use crate::run::step::{BATCH_STEPS, Batch, Filled, Source, Step};
use crate::workload::Pacing;

/// A worker may be ahead of the slowest by the slowest's position divided by this, plus a few requests a worker.
const LEAD_DIVISOR: u64 = 32;
const LEAD_REQUESTS_PER_WORKER: u64 = 8;
const AHEAD_PAUSE: Duration = Duration::from_micros(100);

/// What the workers of one run share.
pub(super) struct Score {
    /// The position of each worker's next request. It keeps rising when the trace starts over.
    pub positions: Vec<AtomicU64>,
    /// The requests and the time of one pass over the trace.
    pub requests: u64,
    pub length_us: u64,
    pub pacing: Pacing,
    pub repeats: bool,
}

/// One worker's place in its stream.
pub(super) struct Player<'a> {
    cursor: Cursor<'a>,
    score: Arc<Score>,
    worker: usize,
    /// How often it has started over.
    pass: u64,
    /// How often the entry at the cursor has been played.
    repeated: u32,
    /// The position that this worker may not pass until the slowest has advanced.
    limit: u64,
}

impl Player<'_> {
    pub fn new(cursor: Cursor<'_>, score: Arc<Score>, worker: usize) -> Player<'_> {
        let limit = if score.pacing == Pacing::ClosedLoop { 0 } else { u64::MAX };
        Player { cursor, score, worker, pass: 0, repeated: 0, limit }
    }
}

impl Source for Player<'_> {
    fn fill(&mut self, batch: &mut Batch) -> Result<Filled> {
        let Score { positions, requests, length_us, pacing, repeats } = &*self.score;
        let (mut joined, mut rewound) = (false, false);
        while joined || batch.len() < BATCH_STEPS {
            let Some((entry, key)) = self.cursor.peek().map_err(spool_error)? else {
                if rewound || !repeats {
                    return Ok(if batch.len() == 0 { Filled::Finished } else { Filled::Requests });
                }
                self.cursor.rewind();
                (self.pass, rewound) = (self.pass + 1, true);
                continue;
            };
            let position = self.pass * requests + entry.position + u64::from(self.repeated);
            if batch.len() == 0 {
                positions[self.worker].store(position, Ordering::Relaxed);
                if position > self.limit {
                    let slowest = positions
                        .iter()
                        .map(|at| at.load(Ordering::Relaxed))
                        .fold(position, u64::min);
                    self.limit = slowest
                        + slowest / LEAD_DIVISOR
                        + LEAD_REQUESTS_PER_WORKER * positions.len() as u64;
                }
            }
            if position > self.limit && !joined {
                break;
            }
            let due_ns = match pacing {
                Pacing::ClosedLoop => None,
                Pacing::Rate(rate) => Some((position as f64 * 1e9 / rate) as u64),
                Pacing::Trace => Some(
                    self.pass
                        .saturating_mul(*length_us)
                        .saturating_add(entry.time_us)
                        .saturating_mul(1000),
                ),
            };
            batch.push(Step { due_ns, ..entry.step }, key);
            (joined, rewound) = (entry.step.joined, false);
            self.repeated += 1;
            if self.repeated >= entry.repeat {
                let key_bytes = key.len();
                self.cursor.advance(key_bytes);
                self.repeated = 0;
            }
        }
        Ok(if batch.len() == 0 { Filled::Ahead(AHEAD_PAUSE) } else { Filled::Requests })
    }
}

impl Drop for Player<'_> {
    /// A worker that has stopped holds no other back.
    fn drop(&mut self) {
        self.score.positions[self.worker].store(u64::MAX, Ordering::Relaxed);
    }
}
