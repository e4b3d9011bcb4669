//! Reads redb's trees straight from their pages.
//!
//! redb writes the base, and a read transaction of its own keeps a commit's pages in place. Reads do
//! not go through it: its cache has a fixed size, it copies each page that it reads, and one failed
//! read ends all of its transactions. Here the pages share the store's cache, a row is a reference
//! into its page, and each page is checked against the hash that its parent holds.

mod cursor;
pub(super) mod node;
mod page;
mod reader;

pub(super) use cursor::TreeCursor;
pub(super) use reader::PageReader;
