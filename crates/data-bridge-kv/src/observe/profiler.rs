//! Gathers the contention profile, in stripes so that threads seldom meet.
//!
//! A stripe's mutex is taken under shard locks and the log's mutex, so nothing else is locked while it is held.

use super::counters::{STRIPES, stripe};
use super::profile::{HotKey, Profile, ShardProfile, TenantProfile, Wait, Waits};
use super::sketch::{Name, Sketch};
use super::{Place, Stage, Step};
use ahash::AHashMap;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;

const SHARDS: usize = u8::MAX as usize + 1;
const HOT_KEYS: usize = 32;
/// The most tenants that one stripe tells apart. Further ones count in the totals only.
const MAX_TENANTS: usize = 8192;

#[derive(Debug, Default)]
pub(crate) struct Profiler([CachePadded<Mutex<Tally>>; STRIPES]);

#[derive(Debug, Default)]
struct Tally {
    samples: u64,
    all: Part,
    tenants: AHashMap<Box<str>, Part>,
    /// Empty until it is first needed.
    shards: Vec<ShardProfile>,
    keys: Sketch,
}

#[derive(Clone, Copy, Debug, Default)]
struct Part {
    operations: u64,
    waits: Waits,
}

impl Part {
    fn add(&mut self, other: &Part) {
        self.operations += other.operations;
        self.waits.add(other.waits);
    }
}

impl Tally {
    fn charge(&mut self, tenant: &str, change: impl Fn(&mut Part)) {
        change(&mut self.all);
        if let Some(part) = self.tenants.get_mut(tenant) {
            change(part);
        } else if self.tenants.len() < MAX_TENANTS {
            change(self.tenants.entry(tenant.into()).or_default());
        }
    }

    fn shard(&mut self, shard: u8) -> &mut ShardProfile {
        self.shards.resize(SHARDS, ShardProfile::default());
        &mut self.shards[usize::from(shard)]
    }
}

fn name_of(place: Place<'_>) -> Option<Name<'_>> {
    place.key.map(|(family, key)| Name { tenant: &place.meter.tenant, family, key })
}

impl Profiler {
    /// Notes a sample that stands for `operations`.
    pub(super) fn sampled(&self, tenant: &str, step: &Step<'_>, shard: u8, operations: u64) {
        let mut tally = self.0[stripe()].lock();
        tally.samples += 1;
        tally.charge(tenant, |part| part.operations += operations);
        if step.effect.is_on_one_key() {
            tally.shard(shard).operations += operations;
            let name = Name { tenant, family: step.family, key: step.key };
            tally.keys.add(name, (shard, step.is_collection), operations);
        }
    }

    pub(super) fn waited(&self, stage: Stage, place: Place<'_>, time: Duration) {
        let wait = Wait { count: 1, total_ns: time.as_nanos() as u64 };
        let mut tally = self.0[stripe()].lock();
        tally.charge(&place.meter.tenant, |part| part.waits.of(stage).add(wait));
        if let (Stage::ShardLock, Some(shard)) = (stage, place.shard) {
            tally.shard(shard).shard_lock.add(wait);
        }
        if let Some(hot) = name_of(place).and_then(|name| tally.keys.get_mut(name)) {
            hot.waits.of(stage).add(wait);
        }
    }

    pub fn profile(&self) -> Profile {
        let (mut all, mut samples) = (Part::default(), 0);
        let mut tenants = BTreeMap::<String, Part>::new();
        let mut shards = vec![ShardProfile::default(); SHARDS];
        let mut keys = AHashMap::new();
        for tally in self.0.iter().map(|tally| tally.lock()) {
            all.add(&tally.all);
            samples += tally.samples;
            for (name, part) in &tally.tenants {
                tenants.entry(name.to_string()).or_default().add(part);
            }
            for (sum, shard) in shards.iter_mut().zip(&tally.shards) {
                sum.operations += shard.operations;
                sum.shard_lock.add(shard.shard_lock);
            }
            tally.keys.merge_into(&mut keys);
        }
        let mut hot_keys: Vec<HotKey> = keys.into_values().collect();
        hot_keys.sort_unstable_by(|a, b| {
            b.operations.cmp(&a.operations).then_with(|| a.key.cmp(&b.key))
        });
        hot_keys.truncate(HOT_KEYS);
        let tenants = tenants
            .into_iter()
            .map(|(name, Part { operations, waits })| TenantProfile { name, operations, waits })
            .collect();
        let Part { operations, waits } = all;
        Profile { operations, samples, waits, tenants, shards, hot_keys, ..Profile::default() }
    }
}
