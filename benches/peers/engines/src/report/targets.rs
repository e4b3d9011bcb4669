//! What each figure is held against.

use crate::engines::EngineName::{self, *};

const ALL_FOUR: &[EngineName] = &[Redb, Fjall, Rocksdb, Lmdb];
const LSM_TREES: &[EngineName] = &[Fjall, Rocksdb];

/// A case, the peers whose best it is compared with, and the least ratio aimed for.
pub type PeerTarget = (&'static str, &'static [EngineName], f64);

pub const ON_DISK: &[PeerTarget] = &[
    ("hot get, 2 threads", ALL_FOUR, 3.0),
    ("buffered set burst, 1 thread", ALL_FOUR, 4.0),
    ("buffered set burst, 2 threads", ALL_FOUR, 4.0),
    ("buffered set burst, 8 threads", ALL_FOUR, 4.0),
    ("sync set burst, 1 thread", ALL_FOUR, 1.0),
    ("sync set burst, 8 threads", ALL_FOUR, 2.0),
    ("sync set burst, 64 threads", ALL_FOUR, 3.0),
    ("CRUD sync, 3×10", ALL_FOUR, 2.0),
    ("CRUD sync, 3×20", ALL_FOUR, 2.0),
    ("CRUD sync, 6×1", ALL_FOUR, 2.0),
    ("CRUD buffered burst, 3×10", ALL_FOUR, 1.2),
    ("CRUD buffered burst, 3×20", ALL_FOUR, 1.2),
    ("CRUD buffered burst, 6×1", ALL_FOUR, 1.2),
    ("YCSB A, 2 threads", ALL_FOUR, 4.0),
    ("YCSB C, 2 threads", ALL_FOUR, 2.0),
    ("YCSB E burst, 2 threads", LSM_TREES, 1.5),
    ("YCSB E burst, 2 threads", &[Lmdb], 0.7),
    ("small scans burst, 2 threads", LSM_TREES, 1.5),
    ("small scans burst, 2 threads", &[Lmdb], 0.7),
    ("ingest", LSM_TREES, 1.5),
    ("cold get, 2 threads", LSM_TREES, 1.5),
];

pub const IN_MEMORY: &[PeerTarget] = &[
    ("memory get, 2 threads", &[Dashmap], 0.7),
    ("memory set burst, 2 threads", &[Dashmap], 0.3),
    ("memory 50/50 burst, 2 threads", &[Dashmap], 0.4),
];

pub const PLAIN_REDB: &[PeerTarget] = &[
    ("hot get, 2 threads", &[Redb], 4.0),
    ("buffered set burst, 1 thread", &[Redb], 20.0),
    ("buffered set burst, 2 threads", &[Redb], 20.0),
    ("buffered set burst, 8 threads", &[Redb], 20.0),
    ("sync set burst, 64 threads", &[Redb], 10.0),
];

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    /// Reported, with no target.
    Open,
}
use Bound::*;

/// One of our figures, alone or divided by another.
pub struct OwnTarget {
    pub what: &'static str,
    pub figure: (&'static str, EngineName),
    pub against: Option<(&'static str, EngineName)>,
    pub bound: Bound,
}

const fn ratio(
    what: &'static str,
    case: &'static str,
    against: &'static str,
    bound: Bound,
) -> OwnTarget {
    OwnTarget { what, figure: (case, Ours), against: Some((against, Ours)), bound }
}

const fn alone(
    what: &'static str,
    case: &'static str,
    engine: EngineName,
    bound: Bound,
) -> OwnTarget {
    OwnTarget { what, figure: (case, engine), against: None, bound }
}

const fn per_tenant(what: &'static str, case: &'static str, against: &'static str) -> OwnTarget {
    OwnTarget {
        what,
        figure: (case, OursPerTenant),
        against: Some((against, OursPerTenant)),
        bound: Open,
    }
}

/// 1.5 times the rows' budget of 32 MiB, and 48 MiB.
const RSS_BOUND: Bound = AtMost(96.0);

#[rustfmt::skip]
pub const OURSELVES: &[OwnTarget] = &[
    ratio("CRUD sync: 3×20 against 3×10", "CRUD sync, 3×20", "CRUD sync, 3×10", AtLeast(1.0)),
    OwnTarget {
        what: "Hot get on disk against the same keys in dashmap",
        figure: ("hot get, 2 threads", Ours),
        against: Some(("hot get, 2 threads", Dashmap)),
        bound: Open,
    },
    ratio("Hot get: 8 threads against 2", "hot get, 8 threads", "hot get, 2 threads", AtLeast(0.85)),
    ratio("Buffered set burst: 8 threads against 2", "buffered set burst, 8 threads", "buffered set burst, 2 threads", AtLeast(0.85)),
    ratio("CRUD buffered burst: 2×4 against 2×1", "CRUD buffered burst, 2×4", "CRUD buffered burst, 2×1", AtLeast(0.85)),
    ratio("YCSB A: 8 threads against 2", "YCSB A, 8 threads", "YCSB A, 2 threads", AtLeast(0.85)),
    ratio("YCSB C: 8 threads against 2", "YCSB C, 8 threads", "YCSB C, 2 threads", AtLeast(0.85)),
    ratio("YCSB E burst: 8 threads against 2", "YCSB E burst, 8 threads", "YCSB E burst, 2 threads", AtLeast(0.85)),
    ratio("Memory get: 8 threads against 2", "memory get, 8 threads", "memory get, 2 threads", AtLeast(0.85)),
    ratio("Memory set burst: 8 threads against 2", "memory set burst, 8 threads", "memory set burst, 2 threads", AtLeast(0.85)),
    ratio("Memory 50/50 burst: 8 threads against 2", "memory 50/50 burst, 8 threads", "memory 50/50 burst, 2 threads", AtLeast(0.85)),
    OwnTarget {
        what: "Sync set burst from 8 threads to 8 families: one file against 8 files",
        figure: ("sync set to 8 tenants burst, 8 threads", Ours),
        against: Some(("sync set to 8 tenants burst, 8 threads", OursPerTenant)),
        bound: AtLeast(0.9),
    },
    ratio("Fairness, CRUD sync 3×10: operations of the slowest tenant against the fastest",
        "operations of the slowest tenant", "operations of the fastest tenant", AtLeast(0.98)),
    alone("A quiet tenant's buffered write while another floods its own file: p99, ms",
        "quiet tenant's p99, ms", OursPerTenant, AtMost(1.0)),
    alone("The same: longest, ms", "quiet tenant's longest write, ms", OursPerTenant, Open),
    ratio("Steadiness, CRUD buffered 3×10: the slowest second against the median",
        "slowest second", "median second", AtLeast(1.0 / 3.0)),
    alone("Peak RSS, MiB: 320 MiB of 100 B values written, read and scanned in a 32 MiB budget",
        "peak RSS with 100 B values, MiB", Ours, RSS_BOUND),
    alone("The same with 1 KiB values", "peak RSS with 1024 B values, MiB", Ours, RSS_BOUND),
    alone("The first, followed by `compact`", "peak RSS after compacting 100 B values, MiB", Ours, RSS_BOUND),
    alone("The second, followed by `compact`", "peak RSS after compacting 1024 B values, MiB", Ours, RSS_BOUND),
    alone("Disk after `compact` against the live keys and values, 100 B values",
        "compacted size with 100 B values", Ours, AtMost(1.6)),
    alone("The same with 1 KiB values", "compacted size with 1024 B values", Ours, AtMost(1.6)),
    ratio("Peak disk use over 10M overwrites, MiB: the second half against the first",
        "peak disk in the second half, MiB", "peak disk in the first half, MiB", AtMost(1.1)),
    ratio("Reopening after `kill -9` with 50,000 writes in the log, ms: 1M keys against 100,000",
        "reopening 1000000 keys, ms", "reopening 100000 keys, ms", AtMost(1.5)),
];

#[rustfmt::skip]
pub const GROWTH: &[OwnTarget] = &[
    ratio("Hot get: 1M keys against 100,000", "hot get of 1M keys, 2 threads", "hot get, 2 threads", Open),
    ratio("Buffered set burst: 1M keys against 100,000", "buffered set of 1M keys burst, 2 threads", "buffered set burst, 2 threads", Open),
    ratio("CRUD sync: 30×10 against 3×10", "CRUD sync, 30×10", "CRUD sync, 3×10", Open),
    per_tenant("The same with a file per tenant", "CRUD sync, 30×10", "CRUD sync, 3×10"),
    ratio("CRUD buffered burst: 30×10 against 3×10", "CRUD buffered burst, 30×10", "CRUD buffered burst, 3×10", Open),
    per_tenant("The same with a file per tenant", "CRUD buffered burst, 30×10", "CRUD buffered burst, 3×10"),
    ratio("Hot get: 20 threads against 2", "hot get, 20 threads", "hot get, 2 threads", Open),
    ratio("Buffered set burst: 80 threads against 8", "buffered set burst, 80 threads", "buffered set burst, 8 threads", Open),
    ratio("Sync set burst: 640 threads against 64", "sync set burst, 640 threads", "sync set burst, 64 threads", Open),
];

/// Cases bound by syncs, with the share of their operations that write.
pub const SYNC_WRITES: &[(&str, f64)] = &[
    ("sync set burst, 1 thread", 1.0),
    ("sync set burst, 8 threads", 1.0),
    ("sync set burst, 64 threads", 1.0),
    ("CRUD sync, 3×10", 0.6),
    ("CRUD sync, 3×20", 0.6),
    ("CRUD sync, 6×1", 0.6),
];

const CRUD_BYTES: f64 = 0.5 * 1040.0 + 0.1 * 16.0;

/// Cases bound by memory, with the bytes of keys and values that an average operation writes.
pub const BUFFERED_WRITES: &[(&str, f64)] = &[
    ("buffered set burst, 1 thread", 116.0),
    ("buffered set burst, 2 threads", 116.0),
    ("buffered set burst, 8 threads", 116.0),
    ("CRUD buffered burst, 3×10", CRUD_BYTES),
    ("CRUD buffered burst, 3×20", CRUD_BYTES),
    ("CRUD buffered burst, 6×1", CRUD_BYTES),
    ("YCSB A, 2 threads", 0.5 * 1016.0),
    ("ingest", 116.0),
    ("memory set burst, 2 threads", 80.0),
];
