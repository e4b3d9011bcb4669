//! What a watcher and a quota cost a tenant's writers, as Markdown: the table of
//! `kb/60-kv-store/benchmarks/watching.md`.
//!
//! ```sh
//! cargo run --release --example watching [-- ROUNDS SECONDS]
//! ```

#[path = "../../examples/common/timing.rs"]
mod timing;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use data_bridge_kv::{Durability, ErrorKind, Options, Tenant, Watch};

const KEYS: u64 = 100_000;
/// A name, the durability, the writers, and the bytes of a value.
const LOADS: [(&str, Durability, usize, usize); 4] = [
    ("Sync, 1 writer, 1 KiB", Durability::Sync, 1, 1024),
    ("Sync, 30 writers, 1 KiB", Durability::Sync, 30, 1024),
    ("Buffered, 1 writer, 1 KiB", Durability::Buffered, 1, 1024),
    ("Buffered, 1 writer, 100 B", Durability::Buffered, 1, 100),
];

#[derive(Clone, Copy, PartialEq)]
enum Service {
    None,
    Watcher,
    Quota,
}

/// Counts the changes until `is_over`. `None` if it has fallen behind.
fn count_changes(mut watch: Watch, is_over: &AtomicBool) -> Result<Option<u64>> {
    let mut count = 0;
    loop {
        let was_over = is_over.load(Relaxed);
        match watch.next_timeout(Duration::from_millis(10)) {
            Ok(None) if was_over => return Ok(Some(count)),
            Err(error) if error.kind() == ErrorKind::FellBehind => return Ok(None),
            commit => count += commit?.map_or(0, |commit| commit.changes.len() as u64),
        }
    }
}

/// The writes a second, and how many there were.
fn write(
    tenant: &Tenant,
    writers: usize,
    value_bytes: usize,
    length: Duration,
) -> Result<(f64, u64)> {
    let (family, writes) = (tenant.family("f")?, AtomicU64::new(0));
    let mut noise = vec![0; 1 << 20];
    getrandom::fill(&mut noise)?;
    let rate = timing::per_second(writers, length, |writer, count| {
        let drawn = (count << 8 | writer as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let value = &noise[drawn as usize % (noise.len() - value_bytes)..][..value_bytes];
        writes.fetch_add(1, Relaxed);
        Ok(family.set(u128::from((drawn * KEYS) >> 32).to_be_bytes(), value)?)
    })?;
    Ok((rate, writes.into_inner()))
}

/// The writes a second, and whether a watcher has fallen behind.
fn measure(
    load: (&str, Durability, usize, usize),
    service: Service,
    length: Duration,
) -> Result<(f64, bool)> {
    let ((_, durability, writers, value_bytes), dir) = (load, timing::scratch()?);
    let tenant = Options::new().durability(durability).open(&dir)?.tenant("t")?;
    tenant.set_quota((service == Service::Quota).then_some(1 << 40))?;
    let (family, is_over) = (tenant.family("f")?, &AtomicBool::new(false));
    let watch = (service == Service::Watcher).then(|| family.watch("", None)).transpose()?;
    std::thread::scope(|scope| {
        let watcher = watch.map(|watch| scope.spawn(move || count_changes(watch, is_over)));
        let written = write(&tenant, writers, value_bytes, length);
        is_over.store(true, Relaxed);
        let (rate, writes) = written?;
        let Some(watcher) = watcher else { return Ok((rate, false)) };
        let seen = watcher.join().map_err(|_| anyhow!("the watcher panicked"))??;
        ensure!(
            seen.is_none_or(|seen| seen == writes),
            "the watcher saw {seen:?} of {writes} writes"
        );
        Ok((rate, seen.is_none()))
    })
}

/// The least, the median and the greatest.
fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    [0, figures.len() / 2, figures.len() - 1].map(|nth| figures[nth])
}

fn main() -> Result<()> {
    let argument =
        |nth, default| std::env::args().nth(nth).map_or(Ok(default), |text| text.parse());
    let (rounds, seconds): (u64, u64) = (argument(1, 3)?, argument(2, 6)?);
    ensure!(rounds > 0, "it takes at least one round");
    println!(
        "Medians and ranges of {rounds} interleaved rounds of {seconds} s. A cost is throughput lost.\n"
    );
    println!(
        "| Load | Alone, writes/s | Cost of a watcher | Rounds in which it fell behind | Cost of a quota |"
    );
    println!("|{}", " --- |".repeat(5));
    for load in LOADS {
        let round = |_| {
            let services = [Service::None, Service::Watcher, Service::Quota].into_iter();
            services.map(|service| measure(load, service, Duration::from_secs(seconds))).collect()
        };
        let results: Vec<Vec<(f64, bool)>> = (0..rounds).map(round).collect::<Result<_>>()?;
        let cost = |nth: usize| {
            let [least, median, most] =
                spread(results.iter().map(|it| 100.0 - 100.0 * it[nth].0 / it[0].0));
            format!("{median:.0}% ({least:.0} to {most:.0})")
        };
        let alone = spread(results.iter().map(|it| it[0].0))[1];
        let behind = results.iter().filter(|it| it[1].1).count();
        println!("| {} | {alone:.0} | {} | {behind} | {} |", load.0, cost(1), cost(2));
    }
    Ok(())
}
