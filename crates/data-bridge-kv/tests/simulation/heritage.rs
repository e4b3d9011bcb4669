//! A store of format 1 for a simulation to start on. No step touches its tenants, so every crash
//! must leave them as they were.

use crate::step::TENANTS;
use crate::{DIR, archive};
use data_bridge_kv::{Layout, Store, Value};
use fastrand::Rng;
use kv_wal::sim::SimDisk;

/// An hour after the fixtures were written. None of their rows expires in the next hour.
pub const START_S: u64 = 1_800_003_600;

/// The tenants that no step uses, each with the rows of its families.
#[derive(Default, PartialEq)]
pub struct Heritage(Vec<(String, Vec<(String, Rows)>)>);

type Rows = Vec<(Value, Value)>;

impl Heritage {
    pub fn install(disk: &SimDisk, rng: &mut Rng) -> Layout {
        let (fixture, layout, _) = rng.choice(Vec::from_iter(archive::stores(1))).unwrap();
        archive::install(&fixture, disk, DIR);
        layout
    }

    pub fn of(store: &Store) -> Heritage {
        let read = |name: String| {
            let tenant = store.tenant(&name).unwrap();
            let rows = |name: String| {
                let rows = tenant.family(&name).unwrap().iter().map(Result::unwrap).collect();
                (name, rows)
            };
            (name, tenant.families().unwrap().into_iter().map(rows).collect())
        };
        let names = store.tenants().unwrap().into_iter();
        Heritage(names.filter(|name| !TENANTS.contains(&&**name)).map(read).collect())
    }

    pub fn tenants(&self) -> usize {
        self.0.len()
    }
}

/// Whether the store is still of format 1. It panics if such a store has a value file, which the
/// release that wrote it would misread.
pub fn is_of_format_1(disk: &SimDisk) -> bool {
    let is_old = archive::format_of(disk, DIR) == Some(1);
    let is_served = |path: &std::path::Path| {
        ["root", "tenants"].iter().any(|dir| path.starts_with(format!("{DIR}/{dir}")))
            && path.extension().is_some_and(|it| it == "values")
    };
    // The old release refuses a store whose repair is unfinished.
    let files = disk.files();
    let is_refused = files.iter().any(|(path, _)| path.starts_with(format!("{DIR}/REPAIR")));
    let has_values = files.iter().any(|(path, _)| is_served(path));
    assert!(!is_old || is_refused || !has_values, "a store of format 1 has a value file");
    is_old
}
