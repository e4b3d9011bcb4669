//! Queries, from a filter's JSON to the documents that match it.
//!
//! A [`Query`] holds a parsed [`filter`]. The [`plan`] chooses the stretches of index to read, the
//! [`source`] reads candidates from them and tests each against the filter, [`sort`] orders the
//! matches if no index does, and the [`cursor`] drives all of these. An index changes how fast a
//! query is answered, and never the answer.

pub(super) mod cursor;
mod filter;
mod plan;
mod request;
mod sort;
pub(super) mod source;
mod tally;

pub use cursor::Documents;
pub use request::{Explanation, Query};
