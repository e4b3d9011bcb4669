//! Seeded random operations give the answers of a `BTreeMap`, in both layouts and in memory, while
//! a tiny budget and pool force checkpoints, eviction and the closing of tenants, and collection
//! moves the large values about.

mod oracle;
mod rows;

use crate::support::*;
use data_bridge_kv::{Compression, ErrorKind, Family, Options, Scan, Snapshot, Store, internal};
use fastrand::Rng;
use oracle::{Oracle, Pair};
use std::collections::BTreeMap;

const STEPS: usize = 4000;
const NAMES: [&str; 3] = ["a", "b", "c"];

/// A snapshot and an unread scan, and what they must show.
struct Held {
    tenant: &'static str,
    family: Family,
    snapshot: Snapshot,
    scan: Scan,
    oracle: Oracle,
}

struct Run<'a> {
    site: Option<&'a Site>,
    store: Store,
    clock: Clock,
    random: Rng,
    tenants: BTreeMap<&'static str, BTreeMap<&'static str, Oracle>>,
    held: Vec<Held>,
    /// How often the log got a pointer, and how often a step of collection left more to do.
    pointers: u64,
    unfinished_collections: u64,
}

fn open(site: Option<&Site>, clock: &Clock, random: &mut Rng) -> Store {
    let compression = if random.bool() { Compression::Lz4 } else { Compression::None };
    let small = |options: Options| {
        clock.drive(options).compression(compression).memory_budget(MIB).max_open_tenants(2)
    };
    match site {
        Some(site) => site.open_with(small),
        None => internal::in_memory(small(Options::new())).unwrap(),
    }
}

impl Run<'_> {
    fn family(&mut self, tenant: &'static str, name: &'static str) -> (Family, &mut Oracle) {
        let oracle = self.tenants.entry(tenant).or_default().entry(name).or_default();
        oracle.advance_to(self.clock.now_ms());
        (self.store.tenant(tenant).unwrap().family(name).unwrap(), oracle)
    }

    fn step(&mut self, tenant: &'static str) {
        let (name, mut random) = (NAMES[self.random.usize(..2)], self.random.fork());
        let (family, oracle) = self.family(tenant, name);
        match random.u32(..1000) {
            0..810 => rows::operate(&family, oracle, &mut random),
            810..825 => self.pointers += rows::expire_large(&family, oracle, &mut random),
            825..848 => {
                let has_more = internal::collect_step(&family.tenant(), random.u64(1..8000));
                self.unfinished_collections += u64::from(has_more.unwrap());
            }
            848..850 => {
                internal::compact_step(&family.tenant(), random.u64(1..20_000)).unwrap();
            }
            850..920 => {
                let (other, other_oracle) = self.family(tenant, "c");
                let mut oracles = [other_oracle.clone(), self.tenants[tenant][name].clone()];
                rows::operate_together([&other, &family], &mut oracles, &mut random);
                self.tenants
                    .entry(tenant)
                    .or_default()
                    .extend(["c", name].into_iter().zip(oracles));
            }
            920..950 => self.clock.step_ms(random.i64(0..40)),
            950..975 => {
                let (snapshot, scan) = (family.tenant().snapshot().unwrap(), family.iter());
                let held = Held { tenant, snapshot, scan, oracle: oracle.clone(), family };
                self.held.push(held);
                self.release_down_to(3);
            }
            975..985 => self.store.checkpoint().unwrap(),
            985..990 => self.check_catalog(),
            990..992 => {
                family.clear().unwrap();
                *oracle = Oracle::default();
            }
            992..994 => {
                assert!(family.tenant().drop_family(name).unwrap());
                assert!(!family.tenant().drop_family(name).unwrap());
                assert_eq!(kind(family.set("k", "v")), ErrorKind::Dropped);
                self.tenants.entry(tenant).or_default().remove(name);
            }
            994 => {
                assert!(self.store.drop_tenant(tenant).unwrap());
                assert_eq!(kind(family.get("k")), ErrorKind::Dropped);
                self.tenants.remove(tenant);
                self.held.retain(|held| held.tenant != tenant);
            }
            995..998 if self.site.is_some() => {
                self.release_down_to(0);
                self.store.clone().close().unwrap();
                self.store = open(self.site, &self.clock, &mut random);
            }
            _ => self.store.sync().unwrap(),
        }
    }

    fn release_down_to(&mut self, count: usize) {
        while self.held.len() > count {
            let Held { family, snapshot, scan, oracle, .. } = self.held.remove(0);
            let rows: Vec<Pair> = oracle.all();
            rows::check_scan(scan, rows.clone(), &mut self.random);
            rows::check_scan(snapshot.iter(&family), rows, &mut self.random);
            for key in (0..30).map(|_| rows::key(&mut self.random)) {
                assert_eq!(snapshot.get(&family, &key).unwrap().map(Vec::from), oracle.get(&key));
                assert_eq!(snapshot.ttl(&family, &key).unwrap(), oracle.ttl(&key));
            }
        }
    }

    fn check_catalog(&mut self) {
        assert_eq!(self.store.tenants().unwrap(), Vec::from_iter(self.tenants.keys().copied()));
        for (tenant, families) in self.tenants.clone() {
            let handle = self.store.existing_tenant(tenant).unwrap().unwrap();
            assert_eq!(handle.families().unwrap(), Vec::from_iter(families.keys().copied()));
            for name in families.into_keys() {
                let mut random = self.random.fork();
                let (family, oracle) = self.family(tenant, name);
                rows::check_scan(family.iter(), oracle.all(), &mut random);
            }
        }
    }
}

fn run(site: Option<&Site>, seed: u64) {
    println!("seed {seed}");
    let (clock, mut random) = (Clock::new(), Rng::with_seed(seed));
    let (store, tenants, held) = (open(site, &clock, &mut random), BTreeMap::new(), Vec::new());
    let mut run =
        Run { site, store, clock, random, tenants, held, pointers: 0, unfinished_collections: 0 };
    let mut tenant = NAMES[0];
    for _ in 0..STEPS {
        if run.random.u8(..30) == 0 {
            tenant = NAMES[run.random.usize(..3)];
        }
        run.step(tenant);
    }
    run.release_down_to(0);
    run.check_catalog();
    assert!(site.is_none() || (run.pointers > 0 && run.unfinished_collections > 0));
}

/// `MODEL_SEEDS=1000` runs for longer.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("MODEL_SEEDS").map_or(4, |count| count.parse().unwrap())
}

#[test]
fn a_single_file_agrees_with_a_map() {
    seeds().for_each(|seed| run(Some(&sites()[0]), seed));
}

#[test]
fn a_file_per_tenant_agrees_with_a_map() {
    seeds().for_each(|seed| run(Some(&sites()[1]), seed));
}

#[test]
fn memory_agrees_with_a_map() {
    seeds().for_each(|seed| run(None, seed));
}
