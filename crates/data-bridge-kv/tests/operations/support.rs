use data_bridge_kv::{Durability, Layout, Options, Store, Ttl, internal};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];
pub const HOUR: Duration = Duration::from_secs(3600);
pub const NOW: Duration = Duration::from_secs(1_800_000_000);

/// No threads, and a clock that stands still.
pub fn options() -> Options {
    let options = Options::new().durability(Durability::Buffered);
    internal::with_clock(internal::simulated(options, 1), || NOW)
}

/// By tenant, family and key: each value and its time to live.
pub type Rows = BTreeMap<(String, String, Vec<u8>), (Vec<u8>, Ttl)>;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub families: BTreeMap<String, Vec<String>>,
    pub rows: Rows,
}

pub fn contents(store: &Store) -> Outcome<Contents> {
    let mut contents = Contents::default();
    for tenant_name in store.tenants()? {
        let tenant = store.tenant(&tenant_name)?;
        for name in tenant.families()? {
            let family = tenant.family(&name)?;
            for row in family.iter() {
                let (key, value) = row?;
                let ttl = family.ttl(&key)?.ok_or("a scanned key is absent")?;
                let place = (tenant_name.clone(), name.clone(), key.to_vec());
                contents.rows.insert(place, (value.to_vec(), ttl));
            }
        }
        contents.families.insert(tenant_name, tenant.families()?);
    }
    Ok(contents)
}

pub fn key(number: usize) -> String {
    format!("key{number:05}")
}

pub fn value(number: usize, version: &str) -> String {
    format!("{version} value {number:05} {}", "x".repeat(80))
}

/// Some of everything, part of it in the base and part in the log.
pub fn populate(store: &Store, rows: usize) -> Outcome {
    store.tenant("empty")?;
    for name in ["acme", "zo\u{eb}/.."] {
        let tenant = store.tenant(name)?;
        tenant.family("empty")?;
        tenant.family("dropped")?.set("a", "b")?;
        let users = tenant.family("users")?;
        users.set_many((0..rows).map(|n| (key(n), value(n, "old"))))?;
        users.set_with_ttl("session", name, HOUR)?;
        tenant.acquire_lease("billing", "worker", HOUR)?;
    }
    store.checkpoint()?;
    for name in ["acme", "zo\u{eb}/.."] {
        let tenant = store.tenant(name)?;
        tenant.drop_family("dropped")?;
        let users = tenant.family("users")?;
        users.set(key(1), value(1, "new"))?;
        users.delete(key(2))?;
        users.set("", "")?;
        tenant.family("late")?.set("large", vec![7; 10_000])?;
    }
    Ok(store.sync()?)
}

/// Every file under `dir`, sorted.
pub fn files(dir: &Path) -> Outcome<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    found.sort();
    Ok(found)
}

pub fn files_ending(dir: &Path, end: &str) -> Outcome<Vec<PathBuf>> {
    let ends = |path: &PathBuf| path.to_string_lossy().ends_with(end);
    Ok(files(dir)?.into_iter().filter(ends).collect())
}

pub fn disk_bytes(dir: &Path) -> Outcome<u64> {
    files(dir)?.iter().map(|path| Ok(path.metadata()?.len())).sum()
}
