//! A tenant's share of the server: its time on the runtime and its buffers.
//!
//! The runtime serves connections in turn, which would reward opening many. So a tenant's
//! connections spend one credit together. When it runs out they queue at a gate, whose holder lets
//! the runtime look for other tenants' requests before it refills the credit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use tokio::sync::Mutex;

use crate::limits::TENANT_BUFFER_BYTES;

/// Work, in units of about one small command.
pub mod cost {
    /// What a tenant may do before the others have had their turn.
    pub(super) const ROUND: i64 = 512;
    /// Reading from a socket and writing to it.
    pub const EXCHANGE: i64 = 8;

    pub fn of_request(words: usize, bytes: usize) -> i64 {
        (1 + words / 4 + bytes / 2048) as i64
    }
}

#[derive(Debug)]
pub struct Share {
    credit: AtomicI64,
    gate: Mutex<()>,
    buffer_bytes: AtomicUsize,
}

impl Default for Share {
    fn default() -> Share {
        Share {
            credit: AtomicI64::new(cost::ROUND),
            gate: Mutex::new(()),
            buffer_bytes: AtomicUsize::new(0),
        }
    }
}

impl Share {
    /// Waits behind the tenant's other connections, and until there is credit.
    pub async fn take_turn(&self, cost: i64) {
        let _gate = self.gate.lock().await;
        while self.credit.load(Relaxed) <= 0 {
            tokio::task::yield_now().await;
            self.credit.fetch_add(cost::ROUND, Relaxed);
        }
        self.credit.fetch_sub(cost, Relaxed);
    }

    /// Pays for work done in a turn. False if that used up the credit, and so ended the turn.
    pub fn spend(&self, cost: i64) -> bool {
        self.credit.fetch_sub(cost, Relaxed) > cost
    }
}

/// One connection's part of its tenant's buffer memory, given back when dropped.
#[derive(Debug, Default)]
pub struct Reservation(Option<(Arc<Share>, usize)>);

impl Reservation {
    pub fn is_held(&self) -> bool {
        self.0.is_some()
    }

    /// Holds `bytes` in place of what it held. False if growing took the tenant over its limit.
    pub fn resize(&mut self, share: &Arc<Share>, bytes: usize) -> bool {
        let held = self.give_back();
        if bytes == 0 {
            return true;
        }
        self.0 = Some((share.clone(), bytes));
        share.buffer_bytes.fetch_add(bytes, Relaxed) + bytes <= TENANT_BUFFER_BYTES || bytes <= held
    }

    fn give_back(&mut self) -> usize {
        let Some((share, bytes)) = self.0.take() else { return 0 };
        share.buffer_bytes.fetch_sub(bytes, Relaxed);
        bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.give_back();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_tenant_with_fifty_connections_does_no_more_than_one_with_a_single_connection() {
        let done = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
        let mut tasks = tokio::task::JoinSet::new();
        for (tenant, connections) in [50, 1].into_iter().enumerate() {
            let share = Arc::new(Share::default());
            for _ in 0..connections {
                let (share, done) = (share.clone(), done.clone());
                tasks.spawn(async move {
                    share.take_turn(0).await;
                    while done[0].load(Relaxed) + done[1].load(Relaxed) < 100_000 {
                        done[tenant].fetch_add(1, Relaxed);
                        if !share.spend(1) {
                            share.take_turn(0).await;
                        }
                    }
                });
            }
        }
        tasks.join_all().await;
        assert!(done[1].load(Relaxed) >= 49_000, "{done:?}");
    }

    #[test]
    fn only_the_connection_that_grows_past_the_tenants_limit_is_refused() {
        let share = Arc::new(Share::default());
        let (mut first, mut second) = (Reservation::default(), Reservation::default());
        assert!(first.resize(&share, TENANT_BUFFER_BYTES));
        assert!(!second.resize(&share, 10));
        assert!(first.resize(&share, TENANT_BUFFER_BYTES - 1));
        drop(first);
        assert!(second.resize(&share, TENANT_BUFFER_BYTES));
    }
}
