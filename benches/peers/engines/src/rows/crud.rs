//! 40% read, 30% create, 20% update, 10% delete. Each worker owns its keys, so a read must see the very last write.

use anyhow::Result;

use super::{
    bench::{Bench, Shape},
    client::Client,
};
use crate::{
    engines::{Engine, Mode, Ours},
    results::median,
    timed::{self, Tally},
};

const SHAPE: Shape = Shape { keys: 10_000, value_bytes: 1024 };

pub fn throughput<E: Engine>(
    bench: &mut Bench,
    mode: Mode,
    tenants: usize,
    workers: usize,
) -> Result<()> {
    let (name, defined_seconds) =
        if mode == Mode::Sync { ("CRUD sync", 20.0) } else { ("CRUD buffered burst", 1.0) };
    let tally = run::<E>(bench, mode, tenants, workers, bench.seconds(defined_seconds))?;
    bench.note_tally(&format!("{name}, {tenants}×{workers}"), &tally);
    Ok(())
}

pub fn fairness(bench: &mut Bench) -> Result<()> {
    let tally = run::<Ours>(bench, Mode::Sync, 3, 10, bench.seconds(30.0))?;
    let of_tenant =
        |tenant: usize| tally.counts.iter().skip(tenant).step_by(3).flatten().sum::<u64>() as f64;
    let mut totals = [0, 1, 2].map(of_tenant);
    totals.sort_by(f64::total_cmp);
    bench.note("operations of the slowest tenant", totals[0]);
    bench.note("operations of the fastest tenant", totals[2]);
    Ok(())
}

pub fn steadiness(bench: &mut Bench) -> Result<()> {
    let seconds = (bench.seconds(60.0)).ceil();
    let tally = run::<Ours>(bench, Mode::Buffered, 3, 10, seconds)?;
    let in_second =
        |second: usize| tally.counts.iter().map(|counts| counts[second]).sum::<u64>() as f64;
    let totals: Vec<_> = (0..seconds as usize).map(in_second).collect();
    bench.note("slowest second", totals.iter().copied().fold(f64::INFINITY, f64::min));
    bench.note("median second", median(totals));
    Ok(())
}

/// Worker `n` belongs to tenant `n % tenants`.
fn run<E: Engine>(
    bench: &Bench,
    mode: Mode,
    tenants: usize,
    workers: usize,
    seconds: f64,
) -> Result<Tally> {
    let engine = bench.loaded::<E>(mode, tenants, SHAPE)?;
    timed::run(tenants * workers, seconds, |worker| {
        let mut client = Client::new(engine, worker % tenants, SHAPE, worker);
        let lane = (worker / tenants) as u64;
        let mut live: Vec<(u64, u64)> =
            (lane..SHAPE.keys).step_by(workers).map(|id| (id, id)).collect();
        let mut next_id = SHAPE.keys + lane;
        move || {
            let choice = client.dice.below(10);
            if choice < 3 || live.is_empty() {
                next_id += workers as u64;
                live.push((next_id, next_id));
                return client.set(next_id, next_id);
            }
            let place = client.dice.below(live.len() as u64) as usize;
            let (id, tag) = &mut live[place];
            match choice {
                3..7 => client.get(*id, *tag),
                7..9 => {
                    *tag += 1 << 40;
                    client.set(*id, *tag)
                }
                _ => client.delete(live.swap_remove(place).0),
            }
        }
    })
}
