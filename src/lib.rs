//! The examples and the criterion suite of `data-bridge-kv`; see `examples/` and `benches/`.

#[cfg(doctest)]
#[doc = include_str!("../docs/changes.md")]
struct Changes;

#[cfg(doctest)]
#[doc = include_str!("../docs/diagnostic.md")]
struct Diagnostic;

#[cfg(doctest)]
#[doc = include_str!("../docs/documents.md")]
struct Documents;

#[cfg(doctest)]
#[doc = include_str!("../docs/monitoring.md")]
struct Monitoring;

#[cfg(doctest)]
#[doc = include_str!("../docs/operations.md")]
struct Operations;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/replication.md")]
struct Replication;

#[cfg(doctest)]
#[doc = include_str!("../docs/tenants.md")]
struct Tenants;
