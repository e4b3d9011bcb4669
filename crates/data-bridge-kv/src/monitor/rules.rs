//! Names the causes of a window's waits. Nothing here measures or runs anything.
//!
//! A cause is named only if it takes a real share of the time, so a healthy workload has none. Its
//! share is the very figure that the waits show.

use super::evidence::{Contention, Evidence, SampledKey};
use super::text::{counted, excerpt, grouped, latency, percent, ratio, size};
use serde::{Serialize, Serializer};

/// The least share that counts, for a lock, back-pressure, a segment or opening tenants.
const STALL_SHARE: f64 = 0.10;
const BASE_READ_SHARE: f64 = 0.15;
/// A wait for the disk or a core is normal until it is this large.
const BOUND_SHARE: f64 = 0.30;
const CLIENT_SHARE: f64 = 0.50;
/// A store that is hardly used has no trouble, however its few calls spend their time. So a wait must
/// also take this much of each second.
const LEAST_SECONDS: f64 = 0.01;
/// A shard is busy with this share of key uses: about eight times an even one.
const BUSY_SHARD: f64 = 0.03;
/// With fewer samples, a shard can look busy by chance.
const LEAST_SAMPLES: u64 = 200;

/// Why calls wait. It displays and serializes as a name such as `hot-key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Calls take turns at one key or document.
    HotKey,
    /// Busy keys share a shard.
    ShardCollision,
    /// Writers take turns at one log.
    LogLock,
    /// The disk's syncs set the pace.
    SyncBound,
    /// Writers outrun checkpoints.
    CheckpointStall,
    /// What is read is not in memory.
    CacheMiss,
    /// More tenants are in use than the pool keeps open.
    TenantChurn,
    /// More threads are ready to run than there are cores.
    CpuBound,
    /// The store waits for its clients. Only `kv-bench` can tell that, of its own workers.
    ClientBound,
    /// Writers outrun the making of log segments.
    LogSegment,
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Internal: a cause, its share of the time, and a sentence that says what was seen.
#[derive(Debug)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub struct Symptom {
    pub cause: Cause,
    pub share: f64,
    pub evidence: String,
}

/// Internal: the causes that `seen` shows, largest share first.
pub fn symptoms(seen: &Evidence) -> Vec<Symptom> {
    let Contention { waits, load, .. } = &seen.contention;
    let who = if seen.is_live { "Calls" } else { "Workers" };
    let wait =
        |share: f64, what: &str| format!("{who} wait {} of their time for {what}", percent(share));
    let mut found = Vec::new();
    let mut rule = |cause, share: f64, least: f64, evidence: String| {
        if share >= least && (!seen.is_live || share * seen.callers >= LEAST_SECONDS) {
            found.push(Symptom { cause, share, evidence });
        }
    };

    let shards = ShardWaits::of(&seen.contention);
    if let Some(hot) = shards.hottest {
        let mut evidence = format!(
            "The key {} in {} of {} gets {} of all key uses. {}.",
            excerpt(&hot.key),
            excerpt(&hot.family),
            excerpt(&hot.tenant),
            percent(hot.share),
            wait(shards.for_hot_keys, "the shards of such keys")
        );
        if waits.conflict > 0.0 {
            let share = percent(waits.conflict);
            evidence += &format!(" Another {share} goes to transactions that keep conflicting.");
        }
        rule(Cause::HotKey, shards.for_hot_keys + waits.conflict, STALL_SHARE, evidence);
    } else {
        let evidence =
            wait(waits.conflict, "transactions that keep conflicting, over ranges or many keys.");
        rule(Cause::HotKey, waits.conflict, STALL_SHARE, evidence);
    }
    if let Some((shard, key_share)) = shards.most_crowded {
        let evidence = format!(
            "Shard {shard} gets {} of all key uses, though none of its keys gets more than {}. {}.",
            percent(seen.contention.shard_uses[shard]),
            percent(key_share),
            wait(shards.for_crowded, "such shards")
        );
        rule(Cause::ShardCollision, shards.for_crowded, STALL_SHARE, evidence);
    }
    let evidence = format!(
        "{}. A writer holds its shard meanwhile, and they wait another {} for shards that are not busy.",
        wait(waits.log_lock, "the log's mutex"),
        percent(shards.for_quiet)
    );
    rule(Cause::LogLock, waits.log_lock, STALL_SHARE, evidence);

    let cores = counted(load.cores, "core");
    let cpu = load.cpu_use.map(|cpu| format!(" The process uses {} of {cores}.", percent(cpu)));
    let (cpu, queued) = (cpu.unwrap_or_default(), seen.queued_threads.unwrap_or(0.0));
    let evidence = format!(
        "{}, {} each time. It does {} syncs a second, of {:.1} writes each.{cpu}",
        wait(waits.sync, "the disk to sync"),
        latency(load.mean_sync_wait_us),
        grouped(load.syncs_per_s),
        load.records_per_sync
    );
    // A caller whose sync is done may still be waiting for a core, and that is not the disk's doing.
    let for_cores = ratio(queued, seen.callers) * load.cpu_use.unwrap_or(1.0);
    rule(Cause::SyncBound, waits.sync, BOUND_SHARE + for_cores.min(0.5), evidence);

    let evidence = wait(waits.back_pressure, "checkpoints to free memory and log.");
    rule(Cause::CheckpointStall, waits.back_pressure, STALL_SHARE, evidence);

    // A tenant that has just opened waits for its first segment, and larger ones would not help it.
    if waits.tenant_open < STALL_SHARE {
        let evidence = wait(waits.log_segment, "the log's next segment to be made.");
        rule(Cause::LogSegment, waits.log_segment, STALL_SHARE, evidence);
    }

    let evidence = format!(
        "{}: {:.2} reads for each operation, with {} stored and a budget of {}.",
        wait(waits.base_read, "reads of the base"),
        load.base_reads_per_op,
        size(seen.vitals.stored_bytes),
        size(seen.vitals.budget_bytes)
    );
    rule(Cause::CacheMiss, waits.base_read, BASE_READ_SHARE, evidence);

    let times = grouped(load.tenant_waits_per_s);
    let evidence = wait(waits.tenant_open, &format!("a tenant to open, {times} times a second."));
    rule(Cause::TenantChurn, waits.tenant_open, STALL_SHARE, evidence);

    // If its own threads are no more than the cores, it is other processes that keep them waiting.
    let ready = seen
        .queued_threads
        .map_or(seen.callers, |it| it + load.cpu_use.unwrap_or(1.0) * load.cores as f64);
    if ready > 1.25 * load.cores as f64 && (seen.is_live || load.workers > load.cores) {
        let evidence = format!(
            "{}. On average {ready:.0} threads are ready to run.{cpu}",
            wait(waits.core, "a core")
        );
        rule(Cause::CpuBound, waits.core, BOUND_SHARE, evidence);
    }

    let doing = match load.think_time_us > 0.0 {
        true => format!("thinking for {} between", latency(load.think_time_us)),
        false => "preparing".to_owned(),
    };
    let share = percent(waits.client);
    let evidence =
        format!("{who} spend {share} of their time outside the store, {doing} requests.");
    rule(Cause::ClientBound, waits.client, CLIENT_SHARE, evidence);

    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    without_residuals(found, |symptom| symptom.cause)
}

/// Internal: `cpu-bound` and `client-bound` say that the store is not the limit, so they stand only
/// if no other cause does.
pub fn without_residuals<T>(mut found: Vec<T>, cause: impl Fn(&T) -> Cause) -> Vec<T> {
    let is_in_store = |it: &T| !matches!(cause(it), Cause::CpuBound | Cause::ClientBound);
    if found.iter().any(is_in_store) {
        found.retain(is_in_store);
    }
    found
}

/// The waits for shard locks, by what makes each shard busy.
#[derive(Default)]
struct ShardWaits<'a> {
    for_hot_keys: f64,
    for_crowded: f64,
    for_quiet: f64,
    hottest: Option<&'a SampledKey>,
    /// The crowded shard that is waited for most, and the share of its hottest key.
    most_crowded: Option<(usize, f64)>,
}

impl ShardWaits<'_> {
    fn of(contention: &Contention) -> ShardWaits<'_> {
        let mut shards = ShardWaits::default();
        // A key that is not listed has at most the share of the last that is.
        let unlisted = contention.hot_keys.last().map_or(0.0, |key| key.share);
        for (shard, (&uses, &wait)) in
            contention.shard_uses.iter().zip(&contention.shard_waits).enumerate()
        {
            let top_key = contention.hot_keys.iter().find(|key| key.shard == shard);
            if uses < BUSY_SHARD || contention.load.sampled_uses < LEAST_SAMPLES {
                shards.for_quiet += wait;
            } else if let Some(key) = top_key.filter(|key| key.share >= 0.4 * uses) {
                shards.for_hot_keys += wait;
                shards.hottest =
                    shards.hottest.filter(|hottest| hottest.share >= key.share).or(top_key);
            } else if top_key.is_none() && unlisted >= 0.4 * uses {
                shards.for_hot_keys += wait;
            } else {
                shards.for_crowded += wait;
                if shards.most_crowded.is_none_or(|(most, _)| contention.shard_waits[most] < wait) {
                    shards.most_crowded = Some((shard, top_key.map_or(unlisted, |key| key.share)));
                }
            }
        }
        shards
    }
}
