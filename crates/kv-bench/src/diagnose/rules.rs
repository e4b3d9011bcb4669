//! Names the causes of a run's contention. Nothing here measures or runs anything.
//!
//! A cause is named only if it takes a real share of worker time, so a healthy workload has none.

use serde::Serialize;

use super::contention::{Contention, SampledKey};
use crate::text::units::{grouped, latency, percent, size};
use crate::text::{counted, excerpt};

/// The least share of worker time that counts, for a lock, back-pressure or opening tenants.
const STALL_SHARE: f64 = 0.10;
const BASE_READ_SHARE: f64 = 0.15;
/// A wait for the disk or the client is normal until it is this large.
const BOUND_SHARE: f64 = 0.30;
const CLIENT_SHARE: f64 = 0.50;
/// A shard is busy with this share of key uses: about eight times an even one.
const BUSY_SHARD: f64 = 0.03;
/// With fewer samples, a shard can look busy by chance.
const LEAST_SAMPLES: u64 = 200;
/// Above this use of the cores, workers that wait for one are waiting for this process.
const CORES_FULL: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(into = "&'static str")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Cause {
    HotKey,
    ShardCollision,
    LogLock,
    SyncBound,
    CheckpointStall,
    CacheMiss,
    TenantChurn,
    CpuBound,
    ClientBound,
}

#[derive(Debug)]
pub(crate) struct Symptom {
    pub cause: Cause,
    /// The share of worker time that the cause takes.
    pub share: f64,
    pub evidence: String,
}

/// Each cause once, largest share first, with the index of the layout that its evidence is from.
pub(crate) fn in_either_layout(layouts: [&Contention; 2]) -> Vec<(usize, Symptom)> {
    let mut found: Vec<(usize, Symptom)> = Vec::new();
    for (index, contention) in layouts.into_iter().enumerate() {
        for symptom in symptoms(contention) {
            // A cause in both is shown for the default layout, unless it is much worse in the other.
            match found.iter_mut().find(|(_, known)| known.cause == symptom.cause) {
                Some(known) if symptom.share > 1.5 * known.1.share => *known = (index, symptom),
                Some(_) => {}
                None => found.push((index, symptom)),
            }
        }
    }
    found.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    found
}

/// The causes that `contention` shows, largest share first.
pub(crate) fn symptoms(contention: &Contention) -> Vec<Symptom> {
    let Contention { waits, load, .. } = contention;
    let queue = load.core_queue.unwrap_or(0.0);
    let mut found = Vec::new();
    let mut rule = |cause, share: f64, least: f64, evidence: String| {
        if share >= least {
            found.push(Symptom { cause, share, evidence });
        }
    };

    let shards = ShardWaits::of(contention);
    if let Some(hot) = shards.hottest {
        let evidence = format!(
            "The key {} of {} gets {} of all key uses. Workers wait {} of their time for the shards of such keys.",
            excerpt(&hot.key),
            excerpt(&hot.tenant),
            percent(hot.share),
            percent(shards.for_hot_keys)
        );
        rule(Cause::HotKey, shards.for_hot_keys, STALL_SHARE, evidence);
    }
    if let Some((shard, key_share)) = shards.most_crowded {
        let evidence = format!(
            "Shard {shard} gets {} of all key uses, though none of its keys gets more than {}. Workers wait {} of their \
             time for such shards.",
            percent(contention.shard_uses[shard]),
            percent(key_share),
            percent(shards.for_crowded)
        );
        rule(Cause::ShardCollision, shards.for_crowded, STALL_SHARE, evidence);
    }
    let evidence = format!(
        "Workers wait {} of their time for the log's mutex. A writer holds its shard meanwhile, and \
         they wait another {} for shards that are not busy.",
        percent(waits.log_lock),
        percent(shards.for_quiet)
    );
    rule(Cause::LogLock, waits.log_lock, STALL_SHARE, evidence);

    // A worker whose sync is done may still be waiting for a core. That time is not the disk's.
    let cpu = load
        .cpu_use
        .map(|cpu| {
            format!(" The process uses {} of {}.", percent(cpu), counted(load.cores, "core"))
        })
        .unwrap_or_default();
    let evidence = format!(
        "Workers wait {} of their time for the disk to sync, {} each time. It does {} syncs a second, of \
         {:.1} writes each.{cpu}",
        percent(waits.sync),
        latency(load.mean_sync_wait_us),
        grouped(load.syncs_per_s),
        load.records_per_sync
    );
    let own_queue = if load.workers > load.cores { queue } else { 0.0 };
    rule(
        Cause::SyncBound,
        waits.sync - own_queue * load.cpu_use.unwrap_or(1.0),
        BOUND_SHARE,
        evidence,
    );

    let evidence = format!(
        "Writers are held back {} of worker time, until checkpoints free memory and log.",
        percent(waits.back_pressure)
    );
    rule(Cause::CheckpointStall, waits.back_pressure, STALL_SHARE, evidence);

    let evidence = format!(
        "Reading the base takes {} of worker time: {:.2} reads for each operation, with {} loaded.",
        percent(waits.base_read),
        load.base_reads_per_op,
        size(load.loaded_bytes)
    );
    rule(Cause::CacheMiss, waits.base_read, BASE_READ_SHARE, evidence);

    let evidence = format!(
        "Workers wait {} of their time for a tenant to open, {} times a second.",
        percent(waits.tenant_open),
        grouped(load.tenant_waits_per_s)
    );
    rule(Cause::TenantChurn, waits.tenant_open, STALL_SHARE, evidence);

    // If each worker has a core, any wait for one is caused by other processes, so it is not a finding.
    if load.workers > load.cores {
        let unexplained = load
            .cpu_use
            .is_some_and(|cpu| cpu >= CORES_FULL)
            .then(|| waits.rest() - load.cores as f64 / load.workers as f64);
        let share = load.core_queue.or(unexplained).unwrap_or(0.0);
        let evidence = format!(
            "{} spend {} of their time ready to run, with no core free.{cpu}",
            counted(load.workers, "worker"),
            percent(share)
        );
        rule(Cause::CpuBound, share, BOUND_SHARE, evidence);
    }

    let thinking = if load.think_time_us > 0.0 {
        format!("thinking for {} between", latency(load.think_time_us))
    } else {
        "preparing".to_owned()
    };
    let evidence = format!(
        "Workers spend {} of their time outside the store, {thinking} requests.",
        percent(waits.client)
    );
    rule(Cause::ClientBound, waits.client, CLIENT_SHARE, evidence);

    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    found
}

/// Whether other processes kept the workers from cores that this one was not using.
pub(crate) fn machine_was_busy(contention: &Contention) -> bool {
    let load = &contention.load;
    let waiting_workers = load.core_queue.unwrap_or(0.0) * load.workers as f64;
    waiting_workers >= 0.5 && load.cpu_use.is_some_and(|cpu| cpu < 0.6)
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
