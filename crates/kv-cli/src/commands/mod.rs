//! Every command but `import`, each beside its arguments.

pub mod documents;
pub mod remote;
#[cfg(unix)]
pub mod replication;
pub mod rows;
#[cfg(unix)]
pub mod serve;
pub mod tenants;
pub mod upkeep;
pub mod watch;
