//! Writes the records that a run starts with, in batches.

use std::collections::BTreeMap;

use super::step::{Batch, Step};
use super::value::Values;
use crate::Result;
use crate::system::interrupt;
use crate::target::Client;

const BATCH_BYTES: usize = 2 << 20;
const ROW_OVERHEAD_BYTES: usize = 64;

pub(crate) struct Loader<'a> {
    pub client: Box<dyn Client + 'a>,
    pending: BTreeMap<u32, Batch>,
    pending_bytes: usize,
    values: Values,
    bytes: u64,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(client: Box<dyn Client + 'a>) -> Loader<'a> {
        Loader {
            client,
            pending: BTreeMap::new(),
            pending_bytes: 0,
            values: Values::default(),
            bytes: 0,
        }
    }

    pub(crate) fn add(&mut self, step: Step, key: &[u8]) -> Result<()> {
        self.pending.entry(step.table).or_default().push(step, key);
        self.bytes += key.len() as u64 + u64::from(step.size);
        self.pending_bytes += key.len() + step.size as usize + ROW_OVERHEAD_BYTES;
        if self.pending_bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Returns the bytes of all the keys and values.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.flush()?;
        Ok(self.bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.pending_bytes = 0;
        for batch in std::mem::take(&mut self.pending).values() {
            interrupt::check()?;
            set_many(&mut *self.client, &mut self.values, batch, 0..batch.len())?;
        }
        Ok(())
    }
}

/// Writes the values of several steps on one table, in one call.
pub(crate) fn set_many(
    client: &mut dyn Client,
    values: &mut Values,
    batch: &Batch,
    steps: std::ops::Range<usize>,
) -> Result<()> {
    let table = batch.get(steps.start).0.table;
    let steps = steps.map(|index| batch.get(index));
    let made: Vec<_> = steps
        .map(|(step, key)| (key, values.make(table, key, step.size, step.expect).to_vec()))
        .collect();
    let rows: Vec<(&[u8], &[u8])> =
        made.iter().map(|(key, value)| (*key, value.as_slice())).collect();
    client.set_many(table as usize, &rows)
}
