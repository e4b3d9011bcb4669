//! The rows of the comparison. A row is what one process does with one store; it yields a figure for each of its cases.

mod bench;
mod client;
mod compression;
mod crud;
mod disk;
mod growth;
mod limits;
mod memory;
mod neighbours;
mod point;
mod queue;
mod steady;
mod ycsb;

use std::path::Path;

use anyhow::Result;

use self::bench::{Bench, Shape};
pub use self::growth::await_kill;
use crate::{
    engines::{self, Engine, EngineName, EngineName::*, Mode},
    results::Outcome,
    settings::Settings,
};

pub struct Row {
    pub name: &'static str,
    pub engines: &'static [EngineName],
    /// Long rows have their own number of rounds.
    pub long: bool,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    Steady(steady::Workload),
    HotGet,
    BufferedSet,
    SyncSet,
    /// Durability, tenants, and workers a tenant.
    Crud(Mode, usize, usize),
    YcsbA,
    YcsbC,
    /// The name of the case, and its rows.
    YcsbE(&'static str, Shape),
    Ingest,
    InMemory,
    /// A row that no peer runs.
    Own(fn(&mut Bench) -> Result<()>),
}

const ON_DISK: &[EngineName] = &[Ours, Redb, Fjall, Rocksdb, Lmdb];
const WITH_LAYOUTS: &[EngineName] = &[Ours, OursPerTenant, Redb, Fjall, Rocksdb, Lmdb];
const STEADY: &[EngineName] =
    &[Ours, OursUncompressed, Fjall, FjallSeparated, Rocksdb, RocksdbSeparated];
const SCANS: &[EngineName] = &[Ours, OursUncompressed, Redb, Fjall, Rocksdb, Lmdb];
const LAYOUTS: &[EngineName] = &[Ours, OursPerTenant];

const fn row(name: &'static str, engines: &'static [EngineName], work: Work) -> Row {
    Row { name, engines, long: false, work }
}

const fn long(name: &'static str, engines: &'static [EngineName], work: Work) -> Row {
    Row { name, engines, long: true, work }
}

pub const ALL: &[Row] = &[
    row("machine", &[Ours], Work::Own(limits::machine)),
    row("steady-crud", STEADY, Work::Steady(steady::Workload::Crud)),
    row("steady-a", STEADY, Work::Steady(steady::Workload::A)),
    row("steady-large", STEADY, Work::Steady(steady::Workload::Large)),
    row("hot-get", &[Ours, Redb, Fjall, Rocksdb, Lmdb, Dashmap], Work::HotGet),
    row("buffered-set", ON_DISK, Work::BufferedSet),
    row("sync-set", ON_DISK, Work::SyncSet),
    row("crud-sync-3x10", WITH_LAYOUTS, Work::Crud(Mode::Sync, 3, 10)),
    row("crud-sync-3x20", WITH_LAYOUTS, Work::Crud(Mode::Sync, 3, 20)),
    row("crud-sync-6x1", WITH_LAYOUTS, Work::Crud(Mode::Sync, 6, 1)),
    row("crud-buffered-3x10", WITH_LAYOUTS, Work::Crud(Mode::Buffered, 3, 10)),
    row("crud-buffered-3x20", WITH_LAYOUTS, Work::Crud(Mode::Buffered, 3, 20)),
    row("crud-buffered-6x1", WITH_LAYOUTS, Work::Crud(Mode::Buffered, 6, 1)),
    row("ycsb-a", ON_DISK, Work::YcsbA),
    row("ycsb-c", ON_DISK, Work::YcsbC),
    row("ycsb-e", SCANS, Work::YcsbE("YCSB E burst", ycsb::SHAPE)),
    row("small-scans", SCANS, Work::YcsbE("small scans burst", ycsb::SMALL)),
    row("in-memory", &[Ours, Dashmap], Work::InMemory),
    row("ingest", &[Ours, OursUncompressed, Fjall, Rocksdb], Work::Ingest),
    row("workers-2x1", &[Ours], Work::Crud(Mode::Buffered, 2, 1)),
    row("workers-2x4", &[Ours], Work::Crud(Mode::Buffered, 2, 4)),
    row("one-file", LAYOUTS, Work::Own(point::sync_set_by_tenant)),
    long("fairness", &[Ours], Work::Own(crud::fairness)),
    long("neighbours", LAYOUTS, Work::Own(neighbours::run)),
    long("steadiness", &[Ours], Work::Own(steady::steadiness)),
    long("rss-100", &[Ours], Work::Own(|bench| memory::peak_rss(bench, 100))),
    long("rss-1024", &[Ours], Work::Own(|bench| memory::peak_rss(bench, 1024))),
    long("disk-level", &[Ours], Work::Own(disk::level)),
    long("disk-load", &[Ours], Work::Own(disk::under_load)),
    long("disk-rest-deleted", &[Ours], Work::Own(disk::after_deleting)),
    long("disk-rest-expired", &[Ours], Work::Own(disk::after_expiry)),
    long("compression", &[Ours], Work::Own(compression::run)),
    row("queue", &[Ours], Work::Own(queue::run)),
    long("growth-data", &[Ours], Work::Own(growth::run)),
    long("growth-keys", &[Ours], Work::Own(point::many_keys)),
    long("growth-tenants-sync", LAYOUTS, Work::Crud(Mode::Sync, 30, 10)),
    long("growth-tenants-buffered", LAYOUTS, Work::Crud(Mode::Buffered, 30, 10)),
];

impl Row {
    pub fn measure(&self, engine: EngineName, dir: &Path, settings: &Settings) -> Result<Outcome> {
        let mut bench = Bench::new(engine, dir, settings);
        match engine {
            Ours | OursPerTenant | OursUncompressed => self.work.run::<engines::Ours>(&mut bench),
            Redb => self.work.run::<engines::Redb>(&mut bench),
            Fjall | FjallSeparated => self.work.run::<engines::Fjall>(&mut bench),
            Rocksdb | RocksdbSeparated => self.work.run::<engines::Rocksdb>(&mut bench),
            Lmdb => self.work.run::<engines::Lmdb>(&mut bench),
            Dashmap => self.work.run::<engines::Dashmap>(&mut bench),
        }?;
        Ok(bench.outcome)
    }
}

impl Work {
    fn run<E: Engine>(self, bench: &mut Bench) -> Result<()> {
        match self {
            Self::Steady(workload) => steady::run::<E>(bench, workload),
            Self::HotGet => point::hot_get::<E>(bench),
            Self::BufferedSet => point::buffered_set::<E>(bench),
            Self::SyncSet => point::sync_set::<E>(bench),
            Self::Crud(mode, tenants, workers) => {
                crud::throughput::<E>(bench, mode, tenants, workers)
            }
            Self::YcsbA => ycsb::a::<E>(bench),
            Self::YcsbC => ycsb::c::<E>(bench),
            Self::YcsbE(name, shape) => ycsb::e::<E>(bench, name, shape),
            Self::Ingest => point::ingest::<E>(bench),
            Self::InMemory => point::in_memory::<E>(bench),
            Self::Own(work) => work(bench),
        }
    }
}
