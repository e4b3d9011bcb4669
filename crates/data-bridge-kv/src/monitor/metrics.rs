//! The store's metrics, in the text format of Prometheus. `docs/monitoring.md` lists them.
//!
//! The metrics of the whole store have no `tenant` label, and count every tenant, even one that has
//! been dropped. So they never fall, whichever tenants have series of their own.

use super::census::Census;
use super::text::printable;
use crate::engine::tenant::sums::Sums;
use crate::engine::volume::health;
use crate::engine::{Engine, TenantState};
use crate::model::{RemoteState, RemoteStats, VolumeState};
use crate::observe::{Action, BOUNDS_NS, Latencies, Listener};
use crate::{Result, Store};
use std::fmt::{Display, Write};
use std::path::Path;

/// The oldest tenants, up to this many, have series of their own.
const LABELLED_TENANTS: usize = 128;
const STATES: [(VolumeState, &str); 5] = [
    (VolumeState::Writable, "writable"),
    (VolumeState::ReadOnly, "read_only"),
    (VolumeState::DiskFull, "disk_full"),
    (VolumeState::Retrying, "retrying"),
    (VolumeState::Failed, "failed"),
];

impl Store {
    /// The store's metrics, in the text format of Prometheus. It opens no tenant that is closed.
    ///
    /// Calls and their waits are timed from the first call of this on, so call it once at the start.
    ///
    /// ```
    /// let store = data_bridge_kv::Store::in_memory()?;
    /// store.metrics()?;
    /// store.family("visits")?.incr("home", 1)?;
    /// assert!(store.metrics()?.contains("dbkv_operations_total{operation=\"modify\"} 1\n"));
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn metrics(&self) -> Result<String> {
        let (engine, mut page) = (&*self.engine, Page::default());
        engine.env.observer.hold(Listener::Timing);
        let mut census = Census::of(engine, |_, _| {})?;
        census.tenants.sort_unstable_by_key(|tenant| tenant.id);
        let volumes = Vec::from_iter(
            [&engine.tenants.root]
                .into_iter()
                .chain(&census.tenants)
                .filter(|it| it.owns_volume())
                .map(|it| Volume::of(it)),
        );
        page.counts("dbkv", &[(String::new(), census.sums)]);
        page.family(
            "dbkv_operation_duration_seconds",
            "histogram",
            "The time that calls spent in the store.",
        );
        for (action, name) in Action::ALL {
            page.histogram(&label("operation", name), &census.sums.timings.calls[action as usize]);
        }
        page.store(engine, &census, &volumes);
        self.remote_stats().inspect(|remote| page.remote(remote));

        let labelled = &census.tenants[..census.tenants.len().min(LABELLED_TENANTS)];
        let tenants =
            Vec::from_iter(labelled.iter().map(|it| (label("tenant", &it.name), it.sums())));
        page.counts("dbkv_tenant", &tenants);
        page.family(
            "dbkv_tenant_operation_duration_seconds",
            "histogram",
            "The time that a tenant's calls spent in the store.",
        );
        tenants
            .iter()
            .for_each(|(labels, sums)| page.histogram(labels, &sums.timings.of(|_| true)));
        page.volumes(&volumes[..volumes.len().min(LABELLED_TENANTS + 1)]);
        Ok(page.text)
    }
}

#[cfg(feature = "tokio")]
impl crate::AsyncStore {
    /// See [`Store::metrics`].
    pub async fn metrics(&self) -> Result<String> {
        self.spawn(|store| store.metrics()).await
    }
}

struct Volume {
    /// Those of the root name no tenant.
    labels: String,
    state: VolumeState,
    is_open: bool,
    disk_bytes: u64,
    log_disk_bytes: u64,
    garbage_bytes: u64,
}

impl Volume {
    fn of(owner: &TenantState) -> Volume {
        let (volume, open) = (&owner.volume, owner.volume.open.load_full());
        let state =
            open.as_deref().map_or_else(|| health::state_of_store(&owner.env), health::state).0;
        let log_disk_bytes = open.as_ref().map_or(0, |open| open.log.disk_bytes());
        // A pin would keep the volume from closing while its files are measured.
        let is_open = open.map(drop).is_some();
        let totals = volume.totals.lock().clone();
        let known = totals.closed_bytes.filter(|(_, opens)| !is_open && *opens == totals.opens);
        let measure = || volume.identity.dir.as_deref().map_or(0, bytes_in);
        let disk_bytes = known.map_or_else(measure, |(bytes, _)| bytes);
        // A volume that is still closing has segments, and those are about to go.
        let is_closed = !is_open && !volume.is_at_gate();
        volume.totals.lock().closed_bytes = is_closed.then_some((disk_bytes, totals.opens));
        let labels = match owner.name.is_empty() {
            true => label("volume", "root"),
            false => join(&label("volume", "tenant"), &label("tenant", &owner.name)),
        };
        Volume {
            labels,
            state,
            is_open,
            disk_bytes,
            log_disk_bytes,
            garbage_bytes: totals.garbage_bytes,
        }
    }
}

/// A file that has gone since it was listed counts as empty.
fn bytes_in(dir: &Path) -> u64 {
    let files = std::fs::read_dir(dir).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// The format has no escape for what a terminal would act on, so the value itself spells that out.
/// Text that looks like such a spelling has its backslash spelt out too, and so no two values meet.
fn label(name: &str, value: &str) -> String {
    let value = value.replace(r"\x", r"\x5cx").replace(r"\u", r"\x5cu");
    let line = |line: &str| printable(line.as_bytes()).replace('\\', r"\\").replace('"', "\\\"");
    let value = Vec::from_iter(value.split('\n').map(line)).join(r"\n");
    format!("{name}=\"{value}\"")
}

fn join(labels: &str, more: &str) -> String {
    if labels.is_empty() { more.to_owned() } else { format!("{labels},{more}") }
}

fn seconds(time_ns: u64) -> f64 {
    time_ns as f64 / 1e9
}

#[derive(Default)]
struct Page {
    text: String,
    /// The metric whose samples are being written.
    name: String,
}

// A write to a `String` cannot fail.
impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        name.clone_into(&mut self.name);
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let _ = writeln!(self.text, "{}{suffix}{open}{labels}{close} {value}", self.name);
    }

    fn metric<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        samples.into_iter().for_each(|(labels, value)| self.sample("", &labels, value));
    }

    fn histogram(&mut self, labels: &str, latencies: &Latencies) {
        let mut within = 0;
        for (count, bound_ns) in latencies.counts.iter().zip(BOUNDS_NS) {
            within += count;
            self.sample("_bucket", &join(labels, &format!("le=\"{}\"", seconds(bound_ns))), within);
        }
        self.sample("_bucket", &join(labels, "le=\"+Inf\""), latencies.count());
        self.sample("_sum", labels, seconds(latencies.total_ns));
        self.sample("_count", labels, latencies.count());
    }

    /// What is counted both for the store and for each tenant.
    fn counts(&mut self, prefix: &str, rows: &[(String, Sums)]) {
        let calls = rows.iter().flat_map(|(labels, sums)| {
            let count = |action| sums.timings.calls[action as usize].count();
            Action::ALL
                .map(|(action, name)| (join(labels, &label("operation", name)), count(action)))
        });
        self.metric(&format!("{prefix}_operations_total"), "Calls that have ended.", calls);
        let waits = || {
            rows.iter().flat_map(|(labels, sums)| {
                sums.timings
                    .waits
                    .each()
                    .map(|(stage, wait)| (join(labels, &label("stage", stage)), wait))
            })
        };
        let counts = waits().map(|(labels, wait)| (labels, wait.count));
        self.metric(&format!("{prefix}_waits_total"), "How often calls have waited.", counts);
        let times = waits().map(|(labels, wait)| (labels, seconds(wait.total_ns)));
        self.metric(&format!("{prefix}_wait_seconds_total"), "How long calls have waited.", times);
        let mut counter = |name: &str, help, pick: fn(&Sums) -> u64| {
            let samples = rows.iter().map(|(labels, sums)| (labels.clone(), pick(sums)));
            self.metric(&format!("{prefix}_{name}_total"), help, samples);
        };
        counter("cache_hits", "Reads of a key that memory answered.", |it| it.cache_hits);
        counter("cache_misses", "Reads of a key that went to the base.", |it| it.cache_misses);
        counter("written_keys", "Keys written or deleted.", |it| it.written_keys);
        counter("log_bytes", "Bytes appended to the log.", |it| it.log_bytes);
    }

    fn store(&mut self, engine: &Engine, Census { sums, vitals, .. }: &Census, volumes: &[Volume]) {
        let sum = |pick: fn(&Volume) -> u64| volumes.iter().map(pick).sum();
        let unlabelled = vitals.tenants.saturating_sub(LABELLED_TENANTS);
        let free_bytes = engine.env.directory.as_ref().and_then(|it| it.available_bytes());
        let figures = [
            ("log_syncs_total", "Syncs of the logs.", sums.syncs),
            (
                "log_synced_records_total",
                "The records that those syncs made durable.",
                sums.synced_records,
            ),
            ("checkpoints_total", "Checkpoints that moved writes into a base.", sums.checkpoints),
            ("memory_budget_bytes", "The memory budget.", vitals.budget_bytes),
            (
                "cache_bytes",
                "Memory in the shards, which are the cache and the write buffer.",
                vitals.cached_bytes,
            ),
            ("dirty_bytes", "Memory that writes hold until a checkpoint.", vitals.dirty_bytes),
            (
                "snapshot_bytes",
                "Memory that only open snapshots keep.",
                engine.env.memory.retained.bytes() as u64,
            ),
            ("disk_bytes", "The size of all files.", sum(|it| it.disk_bytes)),
            ("log_disk_bytes", "The size of the open logs.", sum(|it| it.log_disk_bytes)),
            (
                "value_file_bytes",
                "The size of the value files, in volumes that have been open.",
                vitals.value_file_bytes,
            ),
            ("garbage_bytes", "The part of those files that no row needs.", vitals.garbage_bytes),
            ("tenants", "Tenants in the store.", vitals.tenants as u64),
            ("open_tenants", "Tenants whose own files are open.", vitals.open_tenants as u64),
            ("unlabelled_tenants", "Tenants that have no series of their own.", unlabelled as u64),
        ];
        let free =
            free_bytes.map(|bytes| ("disk_free_bytes", "Free space on the store's disk.", bytes));
        for (name, help, figure) in figures.into_iter().chain(free) {
            self.metric(&format!("dbkv_{name}"), help, [(String::new(), figure)]);
        }
        let count = |state| volumes.iter().filter(|volume| volume.state == state).count();
        let states = STATES.map(|(state, name)| (label("state", name), count(state)));
        self.metric("dbkv_volumes", "Volumes in each state.", states);
    }

    fn remote(&mut self, remote: &RemoteStats) {
        use RemoteState::{Fenced, Following, Shipping, Stopped};
        let states = [Shipping, Following, Fenced, Stopped]
            .map(|state| (label("state", &state.to_string()), u8::from(remote.state == state)));
        self.metric(
            "dbkv_remote_state",
            "It is 1 for what the store does with its copy in object storage.",
            states,
        );
        let figures = [
            (
                "lag_seconds",
                "How far the copy is behind a writer, or a follower behind the copy.",
                remote.lag_ms as f64 / 1e3,
            ),
            (
                "failing",
                "It is 1 from a failed attempt until one succeeds.",
                f64::from(u8::from(remote.failure.is_some())),
            ),
            (
                "failures_total",
                "Attempts to ship or follow that have failed.",
                remote.failures as f64,
            ),
            ("requests_total", "Requests to object storage.", remote.requests as f64),
            ("bytes_total", "Bytes that those have sent and received.", remote.bytes as f64),
        ];
        for (name, help, figure) in figures {
            self.metric(&format!("dbkv_remote_{name}"), help, [(String::new(), figure)]);
        }
    }

    fn volumes(&mut self, volumes: &[Volume]) {
        let states = volumes.iter().flat_map(|volume| {
            STATES.map(|(state, name)| {
                (join(&volume.labels, &label("state", name)), u8::from(volume.state == state))
            })
        });
        self.metric("dbkv_volume_state", "It is 1 for the state that a volume is in.", states);
        let mut gauge = |name: &str, help, pick: fn(&Volume) -> u64| {
            self.metric(name, help, volumes.iter().map(|it| (it.labels.clone(), pick(it))));
        };
        gauge("dbkv_volume_open", "It is 1 while a volume's files are open.", |it| {
            it.is_open.into()
        });
        gauge("dbkv_volume_disk_bytes", "The size of a volume's files.", |it| it.disk_bytes);
        gauge("dbkv_volume_garbage_bytes", "A volume's garbage, once it has been open.", |it| {
            it.garbage_bytes
        });
    }
}
