//! Queries, from a filter's JSON to the documents that match it.
//!
//! A [`Query`] holds a parsed [`filter`]. A [`lookup`] is the stretches of an index that hold its
//! matches, and the [`plan`] chooses one. The [`source`] reads candidates in the order of their ids,
//! and [`ordered`] in that of an index. [`sort`] finishes whatever order those leave, and the
//! [`cursor`] drives all of these. An index changes how fast a query is answered, and never the answer.

pub(super) mod counts;
pub(super) mod cursor;
mod filter;
mod lookup;
mod operators;
mod ordered;
pub(super) mod page;
mod pattern;
mod place;
mod plan;
mod request;
mod sort;
pub(super) mod source;
mod tally;

pub use counts::ValueCount;
pub use cursor::Documents;
pub use page::Page;
pub use place::PageCursor;
pub use request::{Explanation, Query};
