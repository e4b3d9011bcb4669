//! What our figures are held against: the peers, and the machine's limits.

use crate::engines::EngineName::{self, *};

const ALL_FOUR: &[EngineName] = &[Redb, Fjall, Rocksdb, Lmdb];
const LSM_TREES: &[EngineName] = &[Fjall, Rocksdb];

/// A case, the peers whose best it is compared with, and the least ratio aimed for.
pub type PeerTarget = (&'static str, &'static [EngineName], f64);

const STEADY_PEERS: &[EngineName] = &[Fjall, FjallSeparated, Rocksdb, RocksdbSeparated];

/// Each steady row, with the most bytes that it may write for a byte set.
pub const STEADY: &[(PeerTarget, f64)] = &[
    (("steady CRUD", STEADY_PEERS, 2.0), 4.0),
    (("steady A", STEADY_PEERS, 2.0), 3.0),
    (("steady large", STEADY_PEERS, 1.5), 3.5),
];

/// 1.5 times the steady rows' budget of 128 MiB, and 48 MiB.
pub const STEADY_RSS_MIB: f64 = 240.0;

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
