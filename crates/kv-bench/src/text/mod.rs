//! Figures, tables and users' keys, as they are written for people to read.

mod escape;
pub(crate) mod grid;
pub(crate) mod units;

pub(crate) use data_bridge_kv::internal::text::{excerpt, printable};
pub(crate) use escape::{html, spreadsheet};
pub(crate) use units::counted;
