//! 40% read, 30% create, 20% update, 10% delete. Each worker owns its keys, so a read must see the very last write.

use anyhow::Result;

use super::{
    bench::{Bench, Shape},
    client::Client,
};
use crate::{
    engines::{Engine, Mode, Ours},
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

fn run<E: Engine>(
    bench: &Bench,
    mode: Mode,
    tenants: usize,
    workers: usize,
    seconds: f64,
) -> Result<Tally> {
    let shape = bench.shape(SHAPE);
    drive(bench.loaded::<E>(mode, tenants, shape)?, shape, tenants, workers, seconds)
}

/// Runs the mix on a loaded store. Worker `n` belongs to tenant `n % tenants`.
pub fn drive(
    engine: &impl Engine,
    shape: Shape,
    tenants: usize,
    workers: usize,
    seconds: f64,
) -> Result<Tally> {
    let keys = u32::try_from(shape.keys)?;
    timed::run(tenants * workers, seconds, |worker| {
        let mut client = Client::new(engine, worker % tenants, shape, worker);
        let lane = (worker / tenants) as u32;
        // Ids and versions are narrow because this list counts towards the peak RSS.
        let mut live: Vec<(u32, u32)> = (lane..keys).step_by(workers).map(|id| (id, 0)).collect();
        let mut next_id = keys + lane;
        let tag = |id: u32, version: u32| u64::from(version) << 32 | u64::from(id);
        move || {
            let choice = client.dice.below(10);
            if choice < 3 || live.is_empty() {
                next_id += workers as u32;
                live.push((next_id, 0));
                return client.set(next_id.into(), tag(next_id, 0));
            }
            let place = client.dice.below(live.len() as u64) as usize;
            let (id, version) = live[place];
            match choice {
                3..7 => client.get(id.into(), tag(id, version)),
                7..9 => {
                    live[place].1 += 1;
                    client.set(id.into(), tag(id, version + 1))
                }
                _ => client.delete(live.swap_remove(place).0.into()),
            }
        }
    })
}
