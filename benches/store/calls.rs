//! One thread's calls, with buffered durability so that the disk does not hide their cost.

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
use data_bridge_kv::Durability;

use crate::fixture::{Fixture, LAYOUTS, VALUE, key, keys};

const ROWS: u64 = 50_000;

fn in_both_layouts(
    criterion: &mut Criterion,
    name: &str,
    benches: impl Fn(&mut BenchmarkGroup<'_, WallTime>, &Fixture),
) {
    for (layout_name, layout) in LAYOUTS {
        let mut group = criterion.benchmark_group(format!("{name}/{layout_name}"));
        benches(
            group.throughput(Throughput::Elements(1)),
            &Fixture::new(layout, Durability::Buffered, ROWS),
        );
        group.finish();
    }
}

pub fn points(criterion: &mut Criterion) {
    in_both_layouts(criterion, "point", |group, Fixture { family, .. }| {
        let mut next = keys(ROWS);
        group.bench_function("get", |b| b.iter(|| family.get(next()).unwrap().unwrap()));
        group.bench_function("get absent", |b| {
            b.iter(|| assert!(family.get(&next()[1..]).unwrap().is_none()))
        });
        group.bench_function("set", |b| b.iter(|| family.set(next(), VALUE).unwrap()));
        group.bench_function("compare_and_swap", |b| {
            b.iter(|| {
                assert!(family.compare_and_swap(next(), Some(&VALUE), Some(&VALUE)).unwrap())
            });
        });
        group.bench_function("update", |b| {
            b.iter(|| family.update(next(), |old| old.map(<[u8]>::to_vec)).unwrap().unwrap())
        });
        group.bench_function("incr", |b| b.iter(|| family.incr("counter", 1).unwrap()));
        group.bench_function("set and delete", |b| {
            b.iter(|| {
                let key = next();
                family.set(key, VALUE).and_then(|()| family.delete(key)).unwrap();
            });
        });
    });
}

pub fn scans(criterion: &mut Criterion) {
    in_both_layouts(criterion, "scan", |group, fixture| {
        let (family, mut next) = (&fixture.family, keys(ROWS));
        for state in ["clean", "half dirty"] {
            for rows in [10, 1000] {
                // A scan from near the end finds fewer rows, so it starts from the first half of the key space.
                let mut from = || [next()[0] / 2, next()[1]];
                group.throughput(Throughput::Elements(rows as u64));
                group.bench_function(format!("{rows} rows, {state}"), |b| {
                    b.iter(|| {
                        assert_eq!(
                            family.range(from()..).take(rows).map(Result::unwrap).count(),
                            rows
                        )
                    });
                });
            }
            group.bench_function(format!("1000 rows backwards, {state}"), |b| {
                b.iter(|| {
                    assert_eq!(family.iter().rev().take(1000).map(Result::unwrap).count(), 1000)
                });
            });
            fixture.write(0..ROWS / 2);
        }
    });
}

pub fn batches(criterion: &mut Criterion) {
    in_both_layouts(criterion, "batch", |group, Fixture { family, .. }| {
        let (mut batch, mut next) = (family.tenant().batch(), keys(ROWS));
        for rows in [10, 1000] {
            group.throughput(Throughput::Elements(rows));
            group.bench_function(format!("commit {rows}"), |b| {
                b.iter(|| {
                    (0..rows)
                        .fold(&mut batch, |batch, _| batch.set(family, next(), VALUE))
                        .commit()
                        .unwrap()
                });
            });
            group.bench_function(format!("get_many {rows}"), |b| {
                b.iter(|| family.get_many((0..rows).map(|_| next())).unwrap())
            });
        }
    });
}

pub fn transactions(criterion: &mut Criterion) {
    in_both_layouts(criterion, "transaction", |group, Fixture { family, .. }| {
        let (tenant, mut next) = (family.tenant(), keys(ROWS));
        group.bench_function("snapshot and get", |b| {
            b.iter(|| tenant.snapshot().unwrap().get(family, next()).unwrap().unwrap())
        });
        group.bench_function("swap two values", |b| {
            b.iter(|| {
                let (first, second) = (next(), next());
                let swapped = tenant.transaction(|txn| {
                    let values =
                        (txn.get(family, first)?.unwrap(), txn.get(family, second)?.unwrap());
                    txn.set(family, first, values.1)
                        .and_then(|()| txn.set(family, second, values.0))
                });
                swapped.unwrap();
            });
        });
        group.bench_function("scan 10 and set", |b| {
            b.iter(|| {
                let from = next();
                let written = tenant.transaction(|txn| {
                    txn.range(family, from..).take(10).try_for_each(|row| row.map(drop))?;
                    txn.set(family, key(0), VALUE)
                });
                written.unwrap();
            });
        });
    });
}
