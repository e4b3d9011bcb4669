//! Value files hold the larger values, so that the base's trees stay small.
//!
//! A [`ValueWriter`] packs values into [`block`]s, in key order, and the tree keeps a pointer in
//! place of each. A file never changes once it is written. It is deleted when nothing holds it any
//! more: no commit that is still read, and no write that awaits a checkpoint.

mod block;
mod descriptors;
mod files;
mod reader;
mod writer;

pub(crate) use files::{Stuck, ValueFile, ValueFiles, ValueSetup};
pub(crate) use reader::BlockReader;
pub(crate) use writer::{ValueWriter, is_large};
