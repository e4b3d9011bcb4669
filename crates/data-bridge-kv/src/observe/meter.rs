//! One tenant's calls and waits, since the store began to time them.

use super::counters::{STRIPES, stripe};
use super::latencies::{BUCKETS, Latencies, bucket};
use super::{Action, Stage, Wait, Waits};
use std::ops::AddAssign;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// The stripes that a store may have beyond one for each tenant. They take about 4 MiB.
pub(super) const SPARE_STRIPES: usize = 2048;

#[derive(Debug, Default)]
#[repr(align(64))]
struct Stripe {
    calls: [([AtomicU64; BUCKETS], AtomicU64); Action::ALL.len()],
    waits: [(AtomicU64, AtomicU64); Stage::ALL.len()],
}

/// A stripe is made when a thread first needs it, so a tenant that is not timed costs little.
#[derive(Debug)]
pub(crate) struct Meter {
    pub tenant: String,
    stripes: [OnceLock<Box<Stripe>>; STRIPES],
}

/// What a [`Meter`] has counted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timings {
    /// For each [`Action`].
    pub calls: [Latencies; Action::ALL.len()],
    pub waits: Waits,
}

/// Where a wait happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub meter: &'a Meter,
    /// The family and the key, if the call has one.
    pub key: Option<(&'a str, &'a [u8])>,
    pub shard: Option<u8>,
}

impl Meter {
    pub fn new(tenant: &str) -> Meter {
        Meter { tenant: tenant.to_owned(), stripes: Default::default() }
    }

    /// The tenant as a whole.
    pub fn place(&self) -> Place<'_> {
        Place { meter: self, key: None, shard: None }
    }

    /// This thread's stripe, or the first if that would take one more than are `spare`.
    #[inline]
    fn stripe(&self, spare: &AtomicUsize) -> &Stripe {
        let own = &self.stripes[stripe()];
        own.get().unwrap_or_else(|| {
            let is_granted = spare.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
            if is_granted { own } else { &self.stripes[0] }.get_or_init(Box::default)
        })
    }

    #[inline]
    pub(super) fn called(&self, action: Action, time: Duration, spare: &AtomicUsize) {
        let (counts, total_ns) = &self.stripe(spare).calls[action as usize];
        let time_ns = time.as_nanos() as u64;
        counts[bucket(time_ns)].fetch_add(1, Relaxed);
        total_ns.fetch_add(time_ns, Relaxed);
    }

    pub(super) fn waited(&self, stage: Stage, time: Duration, spare: &AtomicUsize) {
        let (count, total_ns) = &self.stripe(spare).waits[stage as usize];
        count.fetch_add(1, Relaxed);
        total_ns.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn timings(&self) -> Timings {
        let mut sum = Timings::default();
        for stripe in self.stripes.iter().filter_map(OnceLock::get) {
            for (sum, (counts, total_ns)) in sum.calls.iter_mut().zip(&stripe.calls) {
                let counts = counts.each_ref().map(|count| count.load(Relaxed));
                *sum += Latencies { counts, total_ns: total_ns.load(Relaxed) };
            }
            for ((stage, _), (count, total_ns)) in Stage::ALL.into_iter().zip(&stripe.waits) {
                let wait = Wait { count: count.load(Relaxed), total_ns: total_ns.load(Relaxed) };
                sum.waits.of(stage).add(wait);
            }
        }
        sum
    }
}

impl Timings {
    /// The latencies of the calls whose action is `wanted`, together.
    pub fn of(&self, wanted: impl Fn(Action) -> bool) -> Latencies {
        let mut sum = Latencies::default();
        let actions = Action::ALL.into_iter().filter(|(action, _)| wanted(*action));
        actions.for_each(|(action, _)| sum += self.calls[action as usize]);
        sum
    }
}

impl AddAssign for Timings {
    fn add_assign(&mut self, more: Timings) {
        self.calls.iter_mut().zip(more.calls).for_each(|(sum, more)| *sum += more);
        self.waits.add(more.waits);
    }
}
