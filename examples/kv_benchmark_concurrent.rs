//! SET, GET, INCR and a 50/50 mix at 1 to 16 threads, in memory and on disk, with the speed-up over one thread.
//!
//! ```sh
//! cargo run --release --example kv_benchmark_concurrent
//! ```

mod common;

use std::time::Duration;

use anyhow::{Result, ensure};
use data_bridge_kv::{Durability, Family, Options, Store};

const THREADS: [usize; 5] = [1, 2, 4, 8, 16];
const RUN: Duration = Duration::from_millis(250);
const VALUE: [u8; 64] = [b'v'; 64];

/// A name, the keys that are loaded first, and one operation, which is given a number that no other gets.
type Case = (&'static str, u64, fn(&Family, u64) -> Result<()>);

const CASES: [Case; 4] = [
    ("SET, unique keys", 0, set),
    ("GET, 10,000 keys", 10_000, |family, n| get(family, pick(n, 10_000))),
    ("INCR, 100 counters", 0, |family, n| {
        Ok(family.incr(pick(n, 100).to_be_bytes(), 1).map(drop)?)
    }),
    ("50/50, 1,000 keys", 1000, |family, n| {
        if n % 2 == 0 { get(family, pick(n, 1000)) } else { set(family, pick(n, 1000)) }
    }),
];

fn pick(n: u64, keys: u64) -> u64 {
    (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % keys
}

fn set(family: &Family, key: u64) -> Result<()> {
    Ok(family.set(key.to_be_bytes(), VALUE)?)
}

fn get(family: &Family, key: u64) -> Result<()> {
    ensure!(
        family.get(key.to_be_bytes())?.as_deref() == Some(&VALUE[..]),
        "key {key} has the wrong value"
    );
    Ok(())
}

fn measure(
    durability: Option<Durability>,
    (_, keys, operation): Case,
    threads: usize,
) -> Result<f64> {
    let dir = common::scratch()?;
    let store = match durability {
        Some(durability) => Options::new().durability(durability).open(dir.path())?,
        None => Store::in_memory()?,
    };
    let family = store.family("bench")?;
    family.set_many((0..keys).map(|key| (key.to_be_bytes(), VALUE)))?;
    common::per_second(threads, RUN, |thread, n| operation(&family, (thread as u64) << 40 | n))
}

fn main() -> Result<()> {
    println!(
        "Operations a second, and the speed-up over one thread, on {} cores",
        std::thread::available_parallelism()?
    );
    let stores = [
        ("in memory", None),
        ("on disk, buffered", Some(Durability::Buffered)),
        ("on disk, sync", Some(Durability::Sync)),
    ];
    for (title, durability) in stores {
        println!("\n{}", common::header(title, "thread", &THREADS));
        for case in CASES {
            let rates = THREADS
                .iter()
                .map(|&threads| measure(durability, case, threads))
                .collect::<Result<Vec<_>>>()?;
            println!("{}", common::row(case.0, &rates));
        }
    }
    Ok(())
}
