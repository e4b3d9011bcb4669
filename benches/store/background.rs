//! Checkpoints and recovery.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use data_bridge_kv::{Durability, Store};

use crate::fixture::{Fixture, LAYOUTS, key, scratch};

/// Few enough that no checkpoint starts by itself.
const ROWS: u64 = 20_000;

pub fn checkpoint(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("checkpoint");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(ROWS));
    for (name, layout) in LAYOUTS {
        let fixture = Fixture::new(layout, Durability::Buffered, ROWS);
        group.bench_function(BenchmarkId::new(name, ROWS), |b| {
            b.iter_batched(
                || fixture.write(0..ROWS),
                |()| fixture.store.checkpoint().unwrap(),
                BatchSize::PerIteration,
            );
        });
    }
    group.finish();
}

/// Opens what a crash would leave: a copy of an open store, with every row in its log. Opening a store starts its
/// background threads, which is part of what a user waits for.
pub fn recovery(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("recovery");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(ROWS));
    for (name, layout) in LAYOUTS {
        let (fixture, crashed) = (Fixture::new(layout, Durability::Buffered, 0), scratch());
        (0..ROWS).for_each(|n| fixture.write(n..n + 1));
        fixture.store.sync().unwrap();
        copy_at_rest(fixture.dir.path(), crashed.path());
        drop(fixture);
        group.bench_function(BenchmarkId::new(name, ROWS), |b| {
            b.iter_custom(|count| (0..count).map(|_| recover(crashed.path())).sum())
        });
    }
    group.finish();
}

fn recover(crashed: &Path) -> Duration {
    let dir = scratch();
    copy(crashed, dir.path()).unwrap();
    let began = Instant::now();
    let store = Store::open(dir.path()).unwrap();
    assert!(store.family("rows").unwrap().contains(key(ROWS - 1)).unwrap());
    began.elapsed()
}

/// Copies again until the background has left the store alone throughout.
fn copy_at_rest(from: &Path, to: &Path) {
    loop {
        let before = listing(from);
        if copy(from, to).is_ok() && listing(from) == before {
            return;
        }
        fs::remove_dir_all(to).unwrap();
    }
}

fn listing(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().flatten().map(|entry| entry.path());
    let describe = |path: &Path| {
        format!(
            "{path:?} {:?}",
            path.metadata().map(|file| (file.len(), file.modified().ok())).ok()
        )
    };
    entries
        .flat_map(|path| if path.is_dir() { listing(&path) } else { vec![describe(&path)] })
        .collect()
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), &target)?;
            // Otherwise recovery's syncs would pay for the copying.
            fs::File::options().write(true).open(&target)?.sync_all()?;
        }
    }
    Ok(())
}
