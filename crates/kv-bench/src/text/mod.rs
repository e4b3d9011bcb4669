//! Figures, tables and users' keys, as they are written for people to read.

mod escape;
pub(crate) mod grid;
pub(crate) mod units;

pub(crate) use escape::{excerpt, html, printable, spreadsheet};
pub(crate) use units::counted;
