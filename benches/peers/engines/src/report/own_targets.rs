//! What our figures are held against where no peer is involved.

use super::targets::Bound::{self, *};
use crate::engines::EngineName::{self, *};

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
    ratio("Steadiness, steady CRUD: the slowest second after the fifth against the median",
        "slowest second", "median second", AtLeast(0.5)),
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
