//! What the contention profile and the timing of calls cost, against a build without their hooks, as Markdown.
//! `benches/studies/observing` makes both builds and runs this.

#[path = "../../examples/common/timing.rs"]
mod timing;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use data_bridge_kv::{Durability, Options};

const KEYS: u64 = 100_000;
const VALUE: [u8; 100] = [b'v'; 100];
const RUN: Duration = Duration::from_millis(500);
const CASES: [(&str, usize); 5] = [
    ("hot get", 2),
    ("buffered set", 1),
    ("buffered set", 2),
    ("buffered set", 8),
    ("sync set", 8),
];

fn key(n: u64) -> [u8; 16] {
    let record = ((n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * KEYS) >> 32;
    u128::from(record).to_be_bytes()
}

fn measure(case: &str, threads: usize, mode: &str) -> Result<f64> {
    let dir = timing::scratch()?;
    let durability = if case == "sync set" { Durability::Sync } else { Durability::Buffered };
    let store = Options::new().durability(durability).memory_budget(512 << 20).open(&dir)?;
    let family = store.family("rows")?;
    family.set_many((0..KEYS).map(|record| (u128::from(record).to_be_bytes(), VALUE)))?;
    store.checkpoint()?;
    match mode {
        "profile" => store.start_profile(),
        "listen" => store.listen()?,
        _ => {}
    }
    let reads = case == "hot get";
    let rate = timing::per_second(threads, RUN, |thread, n| {
        let key = key((thread as u64) << 40 | n);
        if reads {
            ensure!(family.get(key)?.as_deref() == Some(&VALUE[..]), "a value is wrong");
            return Ok(());
        }
        Ok(family.set(key, VALUE)?)
    })?;
    ensure!((mode == "profile") == (store.profile().operations > 0), "this build has no hooks");
    Ok(rate)
}

/// Measures in a process of its own.
fn spawn(program: &Path, (case, threads): (&str, usize), mode: &str) -> Result<f64> {
    let arguments = [case, &threads.to_string(), mode];
    let output = Command::new(program).args(arguments).output()?;
    let rate = String::from_utf8_lossy(&output.stdout).trim().parse();
    rate.with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// The first quartile, the median and the third.
fn quartiles(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| figures[figures.len() * quarter / 4])
}

fn compare(bare: &Path, rounds: usize) -> Result<()> {
    let this = std::env::current_exe()?;
    ensure!(spawn(bare, CASES[0], "profile").is_err(), "{} has the hooks", bare.display());
    let builds = [(bare, "off"), (&this, "off"), (&this, "profile"), (&this, "listen")];
    println!("Medians and quartiles of {rounds} interleaved rounds. A cost is throughput lost.\n");
    println!(
        "| Workload | Threads | Without hooks, ops/s | Cost, all off | Cost, profile on | Cost, listening |"
    );
    println!("|{}", " --- |".repeat(6));
    for case in CASES {
        let mut rates = vec![[0.0; 4]; rounds];
        for (round, rates) in rates.iter_mut().enumerate() {
            for index in (round..round + 4).map(|turn| turn % 4) {
                rates[index] = spawn(builds[index].0, case, builds[index].1)?;
            }
        }
        let [off, on, listening] = [1, 2, 3].map(|index| {
            let costs = rates.iter().map(|rates| 100.0 * (1.0 - rates[index] / rates[0]));
            let [low, median, high] = quartiles(costs);
            format!("{median:.1}% ({low:.1} to {high:.1})")
        });
        let bare_rate = quartiles(rates.iter().map(|rates| rates[0]))[1];
        println!("| {} | {} | {bare_rate:.0} | {off} | {on} | {listening} |", case.0, case.1);
    }
    Ok(())
}

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [bare, rounds] => compare(bare.as_ref(), rounds.parse::<usize>()?.max(1))?,
        [case, threads, mode] => println!("{}", measure(case, threads.parse()?, mode)?),
        _ => bail!("run benches/studies/observing"),
    }
    Ok(())
}
