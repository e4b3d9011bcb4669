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

const fn per_tenant(
    what: &'static str,
    case: &'static str,
    against: &'static str,
    bound: Bound,
) -> OwnTarget {
    OwnTarget {
        what,
        figure: (case, OursPerTenant),
        against: Some((against, OursPerTenant)),
        bound,
    }
}

const fn against_uncompressed(case: &'static str) -> OwnTarget {
    OwnTarget {
        what: case,
        figure: (case, Ours),
        against: Some((case, OursUncompressed)),
        bound: AtLeast(0.95),
    }
}

pub const INCOMPRESSIBLE: &[OwnTarget] = &[
    against_uncompressed("steady CRUD"),
    against_uncompressed("steady A"),
    against_uncompressed("steady large"),
    against_uncompressed("YCSB E burst, 2 threads"),
    against_uncompressed("small scans burst, 2 threads"),
    against_uncompressed("ingest"),
    against_uncompressed("cold get, 2 threads"),
];

/// 1.5 times the rows' budget of 32 MiB, and 48 MiB.
const RSS_BOUND: Bound = AtMost(96.0);

/// Two costs count as the same within a fifth, which allows for noise.
const SAME_COST: Bound = AtMost(1.2);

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
    ratio("A quiet tenant's cached get, p99 in µs: beside a writer against beside a busy loop",
        "p99 of a get beside a writer, µs", "p99 of a get beside a busy loop, µs", AtMost(3.0)),
    per_tenant("The same with a file per tenant",
        "p99 of a get beside a writer, µs", "p99 of a get beside a busy loop, µs", AtMost(3.0)),
    ratio("A quiet tenant's sync set, p99 in µs: beside a writer against beside a busy loop",
        "p99 of a set beside a writer, µs", "p99 of a set beside a busy loop, µs", AtMost(3.0)),
    per_tenant("The same with a file per tenant",
        "p99 of a set beside a writer, µs", "p99 of a set beside a busy loop, µs", AtMost(3.0)),
    ratio("Steadiness, steady CRUD: the slowest second after the fifth against the median",
        "slowest second", "median second", AtLeast(0.5)),
    alone("Peak RSS, MiB: 320 MiB of 100 B values written, scanned and backed up in a 32 MiB budget",
        "peak RSS with 100 B values, MiB", Ours, RSS_BOUND),
    alone("Peak RSS, MiB: the same with 1 KiB values", "peak RSS with 1024 B values, MiB", Ours, RSS_BOUND),
    alone("Peak RSS, MiB: 100 B values, followed by `compact`", "peak RSS after compacting 100 B values, MiB", Ours, RSS_BOUND),
    alone("Peak RSS, MiB: 1 KiB values, followed by `compact`", "peak RSS after compacting 1024 B values, MiB", Ours, RSS_BOUND),
    alone("Disk after `compact` against the live keys and values, 100 B values",
        "compacted size with 100 B values", Ours, AtMost(1.6)),
    alone("Disk after `compact`, 1 KiB values", "compacted size with 1024 B values", Ours, AtMost(1.6)),
    ratio("Peak disk use over 10M overwrites, MiB: the second half against the first",
        "peak disk in the second half, MiB", "peak disk in the first half, MiB", AtMost(1.1)),
    alone("Peak disk beyond the log against the live keys and values, 100 B values",
        "disk under load, 100 B values", Ours, AtMost(2.0)),
    alone("Peak disk beyond the log against the live keys and values, 1 KiB values",
        "disk under load, 1 KiB values", Ours, AtMost(2.0)),
    alone("Peak disk beyond the log against the live keys and values, 10 KiB values",
        "disk under load, 10 KiB values", Ours, AtMost(2.0)),
    alone("Peak disk beyond the log against the live keys and values, 100 KiB values",
        "disk under load, 100 KiB values", Ours, AtMost(2.0)),
    alone("Peak disk beyond the log against the live keys and values, 1 MiB values",
        "disk under load, 1 MiB values", Ours, AtMost(2.0)),
    ratio("Disk a minute after 95% were deleted, MiB: against 2 × live + 32 MiB",
        "disk after deleting, MiB", "disk allowed after deleting, MiB", AtMost(1.0)),
    ratio("Disk a minute after 95% expired, MiB: against 2 × live + 32 MiB",
        "disk after expiry, MiB", "disk allowed after expiry, MiB", AtMost(1.0)),
    ratio("Real JSON, MiB: on disk after 30 idle seconds against its own size", "JSON at rest, MiB", "JSON, MiB", AtMost(0.5)),
    ratio("The same, just after it was written", "JSON just written, MiB", "JSON, MiB", AtMost(0.5)),
    ratio("Taking the first row, median in µs: after a million deletions against before",
        "median take after deletions, µs", "median take from a new queue, µs", SAME_COST),
    ratio("The same, longest", "longest take after deletions, µs", "longest take from a new queue, µs", Open),
];

#[rustfmt::skip]
pub const GROWTH: &[OwnTarget] = &[
    ratio("Steady CRUD: ten times the data and the budget", "steady CRUD at 10×", "steady CRUD at 1×", AtLeast(0.7)),
    ratio("Reopening those stores after `kill -9`, ms", "reopening at 10×, ms", "reopening at 1×, ms", AtMost(1.5)),
    ratio("Hot get: 1M keys against 100,000", "hot get of 1M keys, 2 threads", "hot get, 2 threads", Open),
    ratio("Buffered set burst: 1M keys against 100,000", "buffered set of 1M keys burst, 2 threads", "buffered set burst, 2 threads", Open),
    ratio("CRUD sync: 30×10 against 3×10", "CRUD sync, 30×10", "CRUD sync, 3×10", Open),
    per_tenant("The same with a file per tenant", "CRUD sync, 30×10", "CRUD sync, 3×10", Open),
    ratio("CRUD buffered burst: 30×10 against 3×10", "CRUD buffered burst, 30×10", "CRUD buffered burst, 3×10", Open),
    per_tenant("The same with a file per tenant", "CRUD buffered burst, 30×10", "CRUD buffered burst, 3×10", Open),
    ratio("Hot get: 20 threads against 2", "hot get, 20 threads", "hot get, 2 threads", Open),
    ratio("Buffered set burst: 80 threads against 8", "buffered set burst, 80 threads", "buffered set burst, 8 threads", Open),
    ratio("Sync set burst: 640 threads against 64", "sync set burst, 640 threads", "sync set burst, 64 threads", Open),
];
