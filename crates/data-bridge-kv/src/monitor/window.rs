//! A stretch of time over which a store is observed. Any number can be open at once.

use super::census::Census;
use super::curve::curve;
use super::evidence::{Contention, Evidence, SampledKey, Usage, WaitShares};
use super::scheduler::{self, CoreUse, Reading};
use super::text::{printable, ratio};
use crate::engine::Env;
use crate::engine::tenant::sums::Sums;
use crate::model::{Durability, Layout};
use crate::observe::{Action, Depths, Latencies, Listener, Profile, Profiler};
use crate::{Result, Store};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const HOT_KEYS: usize = 16;
/// The most tenants that an observation lists. The busiest come first.
const LISTED_TENANTS: usize = 200;
/// How soon a window notices that its store has closed, or that its caller has gone.
const POLL: Duration = Duration::from_millis(20);

/// Internal: keeps a listener on for as long as it lives.
#[derive(derive_more::Debug)]
#[debug("Listening({_1:?})")]
pub struct Listening(Arc<Env>, Listener);

impl Listening {
    fn new(store: &Store, listener: Listener) -> Listening {
        store.engine.env.observer.hold(listener);
        Listening(store.engine.env.clone(), listener)
    }

    /// Follows the reuse of keys, so that a later window knows those that were used before it.
    pub fn to_reuse(store: &Store) -> Listening {
        Listening::new(store, Listener::Reuse)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.observer.release(self.1);
    }
}

/// Internal: the time that shares are to be taken of.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub enum Whole {
    /// The time that calls spent in the store.
    Calls,
    /// All the time of `kv-bench`'s workers, and the part of it that was outside the store.
    Workers { count: usize, total_ns: u64, client_ns: u64 },
}

/// Internal: the calls of a tenant, or of all, during a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub struct Traffic {
    /// It is printable.
    pub tenant: String,
    pub reads_per_s: f64,
    pub writes_per_s: f64,
    pub log_bytes_per_s: f64,
    pub hit_rate: Option<f64>,
    pub p50_us: f64,
    pub p99_us: f64,
    /// The wait that took the most of its calls' time, and its share.
    pub longest_wait: Option<(String, f64)>,
}

/// What a window keeps of each tenant's sums. There may be many thousands.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    latencies: Latencies,
    reads: u64,
    cache: (u64, u64),
    log_bytes: u64,
}

impl Mark {
    fn of(sums: &Sums) -> Mark {
        let (latencies, reads) = (sums.timings.of(|_| true), sums.timings.of(Action::only_reads));
        let cache = (sums.cache_hits, sums.cache_misses);
        Mark { latencies, reads: reads.count(), cache, log_bytes: sums.log_bytes }
    }

    fn since(self, earlier: Mark) -> Mark {
        Mark {
            latencies: self.latencies - earlier.latencies,
            reads: self.reads.saturating_sub(earlier.reads),
            cache: (
                self.cache.0.saturating_sub(earlier.cache.0),
                self.cache.1.saturating_sub(earlier.cache.1),
            ),
            log_bytes: self.log_bytes.saturating_sub(earlier.log_bytes),
        }
    }
}

/// Internal: a window that is open.
#[derive(Debug)]
pub struct Window {
    store: Store,
    _listening: Vec<Listening>,
    profiler: Arc<Profiler>,
    /// By each tenant's id.
    tenants: HashMap<u64, Mark>,
    sums: Sums,
    depths: Depths,
    scheduler: Reading,
    began: Instant,
}

/// Internal: what a window has seen.
#[derive(Debug)]
pub struct Observation {
    /// It has all that does not depend on the [`Whole`].
    evidence: Evidence,
    profile: Profile,
    all: Mark,
    tenants: Vec<(String, Mark)>,
    syncs: (u64, u64),
    core_use: CoreUse,
}

impl Window {
    /// Unless it `times_calls`, its shares must be of some workers' time.
    pub fn open(store: &Store, times_calls: bool) -> Result<Window> {
        let (observer, mut tenants) = (&store.engine.env.observer, HashMap::new());
        let listeners =
            [Listener::Reuse].into_iter().chain(times_calls.then_some(Listener::Timing));
        let _listening = listeners.map(|listener| Listening::new(store, listener)).collect();
        let scheduler = Reading::now();
        let census =
            Census::of(&store.engine, |it, sums| _ = tenants.insert(it.id, Mark::of(sums)))?;
        let (depths, profiler, began) =
            (observer.depths(), observer.add_profiler(), Instant::now());
        let (store, sums) = (store.clone(), census.sums);
        Ok(Window { store, _listening, profiler, tenants, sums, depths, scheduler, began })
    }

    /// Observes the calls that others make for `length`, or until nobody wants the result.
    pub(crate) fn watch(
        store: &Store,
        length: Duration,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Observation> {
        let window = Window::open(store, true)?;
        while let Some(left) =
            length.checked_sub(window.began.elapsed()).filter(|_| !is_abandoned())
        {
            store.engine.env.check_open()?;
            std::thread::sleep(left.min(POLL));
        }
        window.close()
    }

    /// Ends it.
    pub fn close(self) -> Result<Observation> {
        let (env, mut tenants) = (&self.store.engine.env, Vec::new());
        let (elapsed_s, profile) = (self.began.elapsed().as_secs_f64(), self.profiler.profile());
        let now = env.observer.depths();
        let Census { sums, vitals, .. } = Census::of(&self.store.engine, |tenant, sums| {
            let earlier = self.tenants.get(&tenant.id).copied().unwrap_or_default();
            tenants.push((tenant.name.clone(), Mark::of(sums).since(earlier)));
        })?;
        tenants.sort_by_cached_key(|(_, mark)| std::cmp::Reverse(mark.latencies.count()));
        tenants.truncate(LISTED_TENANTS);
        let all = Mark::of(&sums).since(Mark::of(&self.sums));
        let depths = std::array::from_fn(|point| now[point] - self.depths[point]);
        let evidence = Evidence {
            budget_curve: curve(&vitals, depths, all.cache),
            key_reads: all.cache.0 + all.cache.1,
            vitals,
            has_file_per_tenant: env.layout == Layout::FilePerTenant,
            is_buffered: env.settings.durability == Durability::Buffered,
            max_open_tenants: env.settings.max_open_tenants,
            elapsed_s,
            active_tenants: profile.tenants.iter().filter(|it| !it.name.is_empty()).count(),
            ..Evidence::default()
        };
        let syncs = (
            sums.syncs.saturating_sub(self.sums.syncs),
            sums.synced_records.saturating_sub(self.sums.synced_records),
        );
        let core_use = Reading::now().since(&self.scheduler);
        Ok(Observation { evidence, profile, all, tenants, syncs, core_use })
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.store.engine.env.observer.remove_profiler(&self.profiler);
    }
}

impl Observation {
    /// What the rules judge it by.
    pub fn evidence(&self, whole: Whole) -> Evidence {
        let Observation { profile, core_use, .. } = self;
        let elapsed_s = self.evidence.elapsed_s;
        let (total_ns, client_ns) = match whole {
            Whole::Calls => (self.all.latencies.total_ns, 0),
            Whole::Workers { total_ns, client_ns, .. } => (total_ns, client_ns),
        };
        // A wait counts whole when it ends, even if it began before the window or outside a call.
        let known_ns = profile.waits.total_ns().saturating_add(client_ns);
        let total_ns = total_ns.max(known_ns) as f64;
        let share = |time_ns: u64| truncated(ratio(time_ns as f64, total_ns));
        let of_uses = |uses: u64| truncated(ratio(uses as f64, profile.operations as f64).min(1.0));
        let per_s = |count: u64| ratio(count as f64, elapsed_s);
        let (cores, busy_cores) = (scheduler::cores(), core_use.busy_cores);
        let cpu_use = busy_cores.map(|busy| truncated((busy / cores as f64).min(1.0)));
        let (callers, rest) =
            (ratio(total_ns / 1e9, elapsed_s), ratio(total_ns - known_ns as f64, total_ns));
        let core = match (core_use.queued_share, busy_cores) {
            (Some(queued), _) => rest * queued,
            // On full cores, whatever of the rest they cannot have run was spent waiting for one.
            (None, Some(busy)) if busy >= 0.85 * cores as f64 => {
                (rest - ratio(busy, callers)).max(0.0)
            }
            _ => 0.0,
        };
        let waits = &profile.waits;
        let contention = Contention {
            waits: WaitShares {
                shard_lock: share(waits.shard_lock.total_ns),
                log_lock: share(waits.log_lock.total_ns),
                sync: share(waits.sync.total_ns),
                back_pressure: share(waits.back_pressure.total_ns),
                base_read: share(waits.base_read.total_ns),
                tenant_open: share(waits.tenant_open.total_ns),
                log_segment: share(waits.log_segment.total_ns),
                conflict: share(waits.conflict.total_ns),
                core: truncated(core),
                client: share(client_ns),
            },
            load: Usage {
                workers: if let Whole::Workers { count, .. } = whole {
                    count
                } else {
                    callers.ceil() as usize
                },
                cores,
                cpu_use,
                core_queue: core_use.queued_share.map(|_| truncated(core)),
                sampled_uses: profile.samples,
                mean_sync_wait_us: truncated(ratio(
                    waits.sync.total_ns as f64 / 1e3,
                    waits.sync.count as f64,
                )),
                syncs_per_s: per_s(self.syncs.0).round(),
                records_per_sync: truncated(ratio(self.syncs.1 as f64, self.syncs.0 as f64)),
                base_reads_per_op: truncated(ratio(
                    waits.base_read.count as f64,
                    profile.operations as f64,
                )),
                tenant_waits_per_s: per_s(waits.tenant_open.count).round(),
                loaded_bytes: self.evidence.vitals.stored_bytes,
                think_time_us: 0.0,
            },
            shard_uses: profile.shards.iter().map(|shard| of_uses(shard.operations)).collect(),
            shard_waits: profile
                .shards
                .iter()
                .map(|shard| share(shard.shard_lock.total_ns))
                .collect(),
            hot_keys: (profile.hot_keys.iter().take(HOT_KEYS))
                .map(|hot| SampledKey {
                    tenant: printable(hot.tenant.as_bytes()),
                    family: printable(hot.family.as_bytes()),
                    key: printable(&hot.key[usize::from(hot.collection)..]),
                    shard: hot.shard,
                    share: of_uses(hot.operations),
                })
                .collect(),
        };
        let queued = core_use.queued_share.zip(busy_cores);
        Evidence {
            contention,
            is_live: matches!(whole, Whole::Calls),
            callers,
            queued_threads: queued.map(|(share, busy)| ratio(busy * share, 1.0 - share)),
            others_cores: core_use.others_cores,
            ..self.evidence.clone()
        }
    }

    /// The calls of the whole store, and then those of the busiest tenants.
    pub fn traffic(&self) -> (Traffic, Vec<Traffic>) {
        let per_s = |count: u64| ratio(count as f64, self.evidence.elapsed_s);
        let traffic = |name: &str, mark: &Mark, waits: Option<crate::Waits>| {
            let whole_ns = mark.latencies.total_ns.max(waits.map_or(0, crate::Waits::total_ns));
            let longest = waits.and_then(|it| it.each().into_iter().max_by_key(|it| it.1.total_ns));
            let (hits, misses) = mark.cache;
            Traffic {
                tenant: printable(name.as_bytes()),
                reads_per_s: per_s(mark.reads),
                writes_per_s: per_s(mark.latencies.count().saturating_sub(mark.reads)),
                log_bytes_per_s: per_s(mark.log_bytes),
                hit_rate: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64),
                p50_us: mark.latencies.quantile_ns(0.5) / 1e3,
                p99_us: mark.latencies.quantile_ns(0.99) / 1e3,
                longest_wait: longest.filter(|(_, wait)| wait.total_ns > 0).map(|(stage, wait)| {
                    (stage.replace('_', " "), ratio(wait.total_ns as f64, whole_ns as f64))
                }),
            }
        };
        let tenants = self.tenants.iter().map(|(name, mark)| {
            let found = self.profile.tenants.binary_search_by(|tenant| tenant.name.cmp(name));
            traffic(name, mark, found.ok().map(|at| self.profile.tenants[at].waits))
        });
        (traffic("", &self.all, Some(self.profile.waits)), tenants.collect())
    }
}

/// It never rounds up, so shares add up to at most the whole.
fn truncated(figure: f64) -> f64 {
    (figure * 1e5).floor() / 1e5
}
