//! Decides what slow work is due, which then runs beside the passes, one job at a time.
//!
//! Only a break or a pack of changes leads to a job, so an idle store makes no request.

use super::gather::Gatherer;
use super::retention::{survey, sweep};
use super::snapshots::{Batch, Due, Outcome, Taken};
use crate::format::{BlobId, Entry, Header, Horizon, Object, Pack};
use crate::read::{Catalog, Log};
use crate::settings::Settings;
use crate::time::micros;
use data_bridge_kv::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};

/// So many intervals lie between two rounds of snapshots that are not urgent, and after a failure.
const ROUND_INTERVALS: u64 = 60;
const RETRY_INTERVALS: u64 = 5;
/// The first round comes sooner, or a store that never runs for long would get none.
const FIRST_ROUND_INTERVALS: u64 = 10;
/// A piece costs its restore a request, which counts as so many bytes.
const PIECE_WEIGHT_BYTES: u64 = 1 << 10;
const MOST_PIECES: u64 = 1 << 16;
/// The horizon moves in steps of this share of the retention.
pub const RETENTION_STEPS: u32 = 8;

#[derive(Debug)]
enum Work {
    Snapshots(Batch),
    Survey(Pack, u64),
    Sweep(Pack),
}

/// Work that may take long. It can run on any thread.
#[derive(derive_more::Debug)]
#[debug("{work:?}")]
pub struct Job {
    log: Log,
    work: Work,
}

/// What became of a job.
#[derive(Debug)]
pub struct Done(Result<Finding>);

#[derive(Debug)]
enum Finding {
    Snapshots(Outcome),
    Horizon(Horizon, u64),
    Swept(Horizon, BTreeSet<BlobId>),
}

impl Done {
    pub(crate) fn failed(error: Error) -> Done {
        Done(Err(error))
    }
}

/// A tenant that cannot be dumped is tried ever more seldom, as each try stores blobs in vain.
#[derive(Debug)]
struct Undumped {
    error: Error,
    tries: u32,
    retry_us: u64,
}

impl Job {
    /// Does it.
    pub fn run(self) -> Done {
        let log = &self.log;
        Done(match self.work {
            Work::Snapshots(batch) => Ok(Finding::Snapshots(batch.run(log))),
            Work::Survey(head, time_us) => {
                survey(log, &head, time_us).map(|(horizon, at_us)| Finding::Horizon(horizon, at_us))
            }
            Work::Sweep(head) => {
                sweep(log, &head).map(|thin| Finding::Swept(head.header.horizon, thin))
            }
        })
    }
}

#[derive(Debug)]
pub struct Jobs {
    settings: Settings,
    is_running: bool,
    /// Whether changes have been shipped since it last found nothing to do.
    pub is_active: bool,
    /// `false` if no tenant has been found broken since the last pack.
    pub has_breaks: bool,
    /// Snapshots that await a pack.
    pub taken: Vec<Taken>,
    /// The first blob of those or of the running job, and the next that is free.
    open_blob: Option<BlobId>,
    next_blob: BlobId,
    /// What the next header is to say.
    horizon: Horizon,
    horizon_us: u64,
    swept: Horizon,
    /// The blobs whose small tenants should move out.
    thin: BTreeSet<BlobId>,
    /// Before these times it starts no job at all, no round of snapshots, and no survey.
    retry_us: u64,
    round_us: u64,
    survey_us: u64,
    /// The newest pack at the last survey.
    surveyed: Option<u64>,
    undumped: BTreeMap<String, Undumped>,
    failure: Option<Error>,
}

impl Jobs {
    pub fn new(settings: &Settings, fence: &Header, now_us: u64) -> Jobs {
        Jobs {
            settings: settings.clone(),
            is_running: false,
            is_active: false,
            has_breaks: true,
            taken: Vec::new(),
            open_blob: None,
            next_blob: fence.open_blob,
            horizon: fence.horizon,
            horizon_us: 0,
            swept: fence.swept,
            thin: BTreeSet::new(),
            retry_us: 0,
            round_us: now_us.saturating_add(intervals_us(settings, FIRST_ROUND_INTERVALS)),
            survey_us: 0,
            surveyed: None,
            undumped: BTreeMap::new(),
            failure: None,
        }
    }

    /// Puts into the header of a pack what the jobs have found.
    pub fn publish(&mut self, header: &mut Header) {
        self.open_blob = self.open_blob.filter(|_| self.is_running || !self.taken.is_empty());
        header.open_blob = self.open_blob.unwrap_or(self.next_blob);
        (header.horizon, header.swept) = (self.horizon, self.swept);
        header.since_us = header.since_us.map(|since_us| since_us.max(self.horizon_us));
        header.fences.retain(|number| *number >= self.swept.floor);
    }

    /// Everything that has been gathered is in `tip` or an earlier pack.
    pub fn next(
        &mut self,
        (log, tip): (&Log, &Pack),
        tenants: (&Catalog, &Gatherer),
        now_us: u64,
    ) -> Option<Job> {
        if self.is_running || !self.taken.is_empty() || now_us < self.retry_us {
            return None;
        }
        let is_broken = |entry: &Entry| entry.broken.is_some();
        let healing =
            self.has_breaks.then(|| self.batch((tip, now_us), tenants, is_broken)).flatten();
        self.has_breaks = healing.is_some() || !self.undumped.is_empty();
        self.undumped.retain(|name, _| tenants.0.entries.contains_key(name));
        let work = healing.or_else(|| self.routine(tip, tenants, now_us));
        if matches!(work, Some(Work::Snapshots(_))) {
            self.open_blob = Some(self.next_blob);
        }
        self.is_running = work.is_some();
        self.is_active &= self.is_running;
        work.map(|work| Job { log: log.clone(), work })
    }

    fn routine(&mut self, tip: &Pack, tenants: (&Catalog, &Gatherer), now_us: u64) -> Option<Work> {
        if !self.is_active {
            return None;
        }
        if tip.header.horizon.directory > self.swept.directory {
            return Some(Work::Sweep(tip.clone()));
        }
        let oldest_us = now_us.saturating_sub(micros(self.settings.retention));
        let step_us = micros(self.settings.retention / RETENTION_STEPS);
        let is_old = |since_us: u64| since_us.saturating_add(step_us) <= oldest_us;
        let is_new = self.surveyed != Some(tip.header.number);
        if now_us >= self.survey_us && is_new && tip.header.since_us.is_some_and(is_old) {
            self.surveyed = Some(tip.header.number);
            self.survey_us = now_us.saturating_add(step_us);
            return Some(Work::Survey(tip.clone(), oldest_us));
        }
        if now_us < self.round_us {
            return None;
        }
        self.round_us = now_us.saturating_add(intervals_us(&self.settings, ROUND_INTERVALS));
        self.batch((tip, now_us), tenants, |entry| self.is_due(entry))
    }

    /// Whether the tenant's changes have outgrown its snapshot, or it keeps old objects alive.
    fn is_due(&self, entry: &Entry) -> bool {
        let Some(base) = &entry.base else { return false };
        let pieces = entry.tip.pieces - base.from.pieces;
        let weight_bytes = entry.tip.bytes - base.from.bytes + pieces * PIECE_WEIGHT_BYTES;
        let is_thin = |object| matches!(object, Object::Blob(id) if self.thin.contains(&id));
        weight_bytes > base.bytes().max(self.settings.least_snapshot_bytes)
            || pieces >= MOST_PIECES
            || entry.oldest_pack.is_some_and(|number| number < self.horizon.directory)
            || (base.bytes() <= self.settings.object_bytes as u64
                && base.extents.iter().any(|extent| is_thin(extent.object)))
    }

    fn batch(
        &self,
        (tip, now_us): (&Pack, u64),
        (catalog, gatherer): (&Catalog, &Gatherer),
        is_due: impl Fn(&Entry) -> bool,
    ) -> Option<Work> {
        let may_try = |name| self.undumped.get(name).is_none_or(|it| it.retry_us <= now_us);
        let due = catalog.entries.iter().filter(|(name, entry)| is_due(entry) && may_try(*name));
        let due = Vec::from_iter(due.filter_map(|(name, entry)| {
            let (source, epoch) = gatherer.source(name)?;
            source.dropped_us().is_none().then_some(Due { source, epoch, from: entry.tip })
        }));
        let (from_pack, blob_bytes) = (tip.header.number + 1, self.settings.object_bytes);
        let batch = Batch { due, from_pack, first_blob: self.next_blob, blob_bytes };
        (!batch.due.is_empty()).then_some(Work::Snapshots(batch))
    }

    pub fn trouble(&self) -> Option<Error> {
        self.failure.clone().or_else(|| self.undumped.values().next().map(|it| it.error.clone()))
    }

    pub fn finish(&mut self, Done(outcome): Done, now_us: u64) {
        (self.is_running, self.failure) = (false, None);
        match outcome {
            Ok(Finding::Snapshots(Outcome { taken, next_blob, is_partial, undumped, failure })) => {
                taken.iter().for_each(|taken| drop(self.undumped.remove(&taken.name)));
                for (name, error) in undumped {
                    let tries = self.undumped.get(&name).map_or(0, |it| it.tries + 1);
                    let pause_us = intervals_us(&self.settings, RETRY_INTERVALS << tries.min(12));
                    let retry_us = now_us.saturating_add(pause_us);
                    self.undumped.insert(name, Undumped { error, tries, retry_us });
                }
                (self.taken, self.next_blob, self.failure) = (taken, next_blob, failure);
                if is_partial {
                    self.round_us = now_us;
                }
            }
            Ok(Finding::Horizon(horizon, time_us)) => {
                if horizon.directory > self.horizon.directory {
                    (self.horizon, self.horizon_us) = (horizon, time_us);
                }
            }
            Ok(Finding::Swept(swept, thin)) => (self.swept, self.thin) = (swept, thin),
            Err(error) => self.failure = Some(error),
        }
        if self.failure.is_some() {
            self.retry_us = now_us.saturating_add(intervals_us(&self.settings, RETRY_INTERVALS));
            self.is_active = false;
        }
    }
}

fn intervals_us(settings: &Settings, count: u64) -> u64 {
    micros(settings.interval).saturating_mul(count)
}
