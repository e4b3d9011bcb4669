//! The bytes of the log's files. `docs/formats.md` describes them, and they must not change.

#[doc(hidden)]
pub mod envelope;
pub(crate) mod manifest;
pub(crate) mod record;
pub(crate) mod segment;
