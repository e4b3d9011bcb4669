//! The base: one redb file for each volume, with a table for each family. Only this folder names
//! redb, and it stores plain bytes there.
//!
//! A [`Base`] writes, one atomic commit at a time, and each commit records the log position that it
//! covers. A commit gives a [`Header`], which never changes and from which any number of threads
//! read. A [`Loader`] fills a new base that nobody reads yet, and [`salvage`] reads a damaged one.

mod collection;
mod commit;
mod compaction;
mod error;
mod file;
mod handle;
mod header;
mod inventory;
mod load;
mod pace;
mod rows;
pub(crate) mod salvage;
mod shrink;
mod table;
mod tree;
mod writer;

pub(crate) use commit::{Change, Commit, Effort};
pub(crate) use file::{Access, BaseFile};
pub(crate) use handle::Resources;
pub(crate) use header::Header;
pub(crate) use inventory::Zeal;
pub(crate) use load::Loader;
pub(crate) use rows::Rows;
pub(crate) use shrink::{Quota, Step};
pub(crate) use table::recode;
pub(crate) use table::runs::MIN_STEP_ROWS;
pub(crate) use table::state::Tables;
pub(crate) use writer::Base;
