//! Stores to measure.

use std::ops::Range;

use data_bridge_kv::{Durability, Family, Layout, Options, Store};
use tempfile::TempDir;

pub const LAYOUTS: [(&str, Layout); 2] =
    [("single-file", Layout::SingleFile), ("file-per-tenant", Layout::FilePerTenant)];
pub const VALUE: [u8; 100] = [b'v'; 100];

/// Sixteen bytes, in an order that has nothing to do with `n`'s.
pub fn key(n: u64) -> [u8; 16] {
    u128::from(n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_be_bytes()
}

/// Goes round the first `count` keys.
pub fn keys(count: u64) -> impl FnMut() -> [u8; 16] {
    let mut n = 0;
    move || {
        n = if n + 1 == count { 0 } else { n + 1 };
        key(n)
    }
}

/// Under the build directory, and so on a real disk.
pub fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The fields drop in this order, which closes the store before its directory goes.
pub struct Fixture {
    pub family: Family,
    pub store: Store,
    pub dir: TempDir,
}

impl Fixture {
    /// A store with `rows` rows, all checkpointed.
    pub fn new(layout: Layout, durability: Durability, rows: u64) -> Fixture {
        let dir = scratch();
        let store = Options::new().layout(layout).durability(durability).open(dir.path()).unwrap();
        let fixture = Fixture { family: store.family("rows").unwrap(), store, dir };
        fixture.write(0..rows);
        fixture.store.checkpoint().unwrap();
        fixture
    }

    pub fn write(&self, rows: Range<u64>) {
        self.family.set_many(rows.map(|n| (key(n), VALUE))).unwrap();
    }
}
