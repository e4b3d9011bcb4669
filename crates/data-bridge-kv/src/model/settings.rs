//! The public enums that describe a store and a key.

use std::time::Duration;

/// How tenants map to files. It changes speed only: every call gives the same answer in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// All tenants share one log and one base, and so share their syncs.
    SingleFile,
    /// Each tenant has a log and a base of its own, and so fails and stalls alone.
    FilePerTenant,
}

/// What a write has survived by the time it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// Power loss. No read returns a write that could still be lost.
    Sync,
    /// The death of the process. It reaches the disk within a second, or at
    /// [`Store::sync`](crate::Store::sync).
    Buffered,
}

/// How the larger values are stored. It changes speed and size only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// As they are.
    None,
    /// With LZ4, in blocks of a few KiB. Data that does not compress is stored as it is.
    Lz4,
}

/// Whether a volume takes writes. Reads go on in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VolumeState {
    /// It takes every write.
    Writable,
    /// The store is open for reading only.
    ReadOnly,
    /// It takes only deletions, until the disk has room again.
    DiskFull,
    /// Some other error of the file system has stopped it. It tries again by itself.
    Retrying,
    /// It takes no writes until the store is opened again.
    Failed,
}

/// How long a key has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ttl {
    /// It does not expire.
    Never,
    /// It expires after this long.
    In(Duration),
}
