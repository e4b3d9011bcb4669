//! The cost of taking the first row of a queue, when it is new and after a million deletions in front of it.

use anyhow::{Result, ensure};

use super::bench::Bench;
use crate::{
    data::{Key, Payload},
    engines::{Engine, Mode, Ours},
    latency::Latencies,
};

/// Unlike the other rows' keys, these ascend with their ids.
fn position(id: u64) -> Key {
    u128::from(id).to_be_bytes()
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (takes, deleted) = (bench.scaled(20_000), bench.scaled(1_000_000));
    let engine = Ours::open(&bench.setup(Mode::Buffered, 1))?;
    let mut payload = Payload::new(100);
    (0..deleted + 2 * takes).try_for_each(|id| engine.set(0, &position(id), payload.tagged(id)))?;
    engine.settle()?;

    let mut take_from = |first: u64, when: &str| -> Result<()> {
        let mut latencies = Latencies::default();
        for id in first..first + takes {
            let row = latencies.time(|| Ok(engine.families[0].pop_first()?))?;
            let right = row
                .is_some_and(|(key, value)| key[..] == position(id) && payload.matches(&value, id));
            ensure!(right, "the queue did not give row {id} next");
        }
        bench.note(format!("median take {when}, µs"), latencies.quantile_us(0.5));
        bench.note(format!("longest take {when}, µs"), latencies.quantile_us(1.0));
        Ok(())
    };
    take_from(0, "from a new queue")?;
    (takes..takes + deleted).try_for_each(|id| engine.delete(0, &position(id)))?;
    take_from(takes + deleted, "after deletions")
}
