//! Durable writes from many threads, over four tenants.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use data_bridge_kv::{Durability, Family};

use crate::fixture::{Fixture, LAYOUTS, VALUE, key};

const TENANTS: usize = 4;

pub fn by_threads(criterion: &mut Criterion) {
    for (name, layout) in LAYOUTS {
        let fixture = Fixture::new(layout, Durability::Sync, 0);
        let families: Vec<Family> = (0..TENANTS)
            .map(|n| fixture.store.tenant(&n.to_string()).unwrap().family("rows").unwrap())
            .collect();
        let mut group = criterion.benchmark_group(format!("group commit/{name}"));
        for threads in [1, 2, 8, 64] {
            group
                .sampling_mode(SamplingMode::Flat)
                .throughput(Throughput::Elements(threads as u64));
            group.bench_function(BenchmarkId::new("threads", threads), |b| {
                b.iter_custom(|writes| write(&families, threads, writes))
            });
        }
        group.finish();
    }
}

/// The time from the first write to the last. Each thread reads the clock itself, once all have been spawned.
fn write(families: &[Family], threads: usize, writes: u64) -> Duration {
    let gate = &Barrier::new(threads);
    let work = |thread: usize| {
        gate.wait();
        let began = Instant::now();
        (0..writes).for_each(|n| {
            families[thread % TENANTS].set(key(thread as u64 * 100 + n % 100), VALUE).unwrap()
        });
        (began, Instant::now())
    };
    let (began, ended): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).unzip()
    });
    ended.into_iter().max().unwrap() - began.into_iter().min().unwrap()
}
