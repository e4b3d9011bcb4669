//! How indexes are stored: the list of a collection's indexes, and the rows that each one holds.

pub(super) mod entry;
pub(super) mod schema;
