//! The engine and its data API, as a program that depends on the crate sees them.

mod bounds;
mod child;
mod clock;
mod closures;
mod collection;
mod diagnosis;
mod durabilities;
mod expiry;
mod group_commit;
mod killed;
mod large_tables;
mod leases;
mod limits;
#[cfg(all(unix, feature = "live"))]
mod listening;
mod long_writes;
mod metrics;
mod model;
mod observe;
mod opening;
mod progress;
mod queues;
mod quotas;
mod range_deletions;
mod read_only;
mod recording;
mod releasing;
#[cfg(target_os = "linux")]
mod shortages;
mod snapshots;
mod stats;
mod support;
#[cfg(feature = "tokio")]
mod tasks;
mod transactions;
#[cfg(feature = "bincode")]
mod typed;
mod watching;
