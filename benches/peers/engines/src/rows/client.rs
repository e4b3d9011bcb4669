//! Checked operations on one tenant of a store.

use anyhow::{Result, ensure};

use super::bench::Shape;
use crate::{
    data::{Dice, Payload, id_of, key},
    engines::Engine,
};

/// One worker's view of one tenant. A wrong or missing value is an error.
pub struct Client<'a, E> {
    engine: &'a E,
    tenant: usize,
    keys: u64,
    payload: Payload,
    pub dice: Dice,
}

impl<'a, E: Engine> Client<'a, E> {
    pub fn new(engine: &'a E, tenant: usize, shape: Shape, seed: usize) -> Self {
        Self {
            engine,
            tenant,
            keys: shape.keys,
            payload: Payload::new(shape.value_bytes),
            dice: Dice::new(seed),
        }
    }

    #[inline]
    pub fn get(&self, id: u64, tag: u64) -> Result<()> {
        let right =
            self.engine.get(self.tenant, &key(id), |value| self.payload.matches(value, tag))?;
        ensure!(right, "key {id} is missing or has the wrong value");
        Ok(())
    }

    #[inline]
    pub fn set(&mut self, id: u64, tag: u64) -> Result<()> {
        self.engine.set(self.tenant, &key(id), self.payload.tagged(tag))
    }

    pub fn delete(&self, id: u64) -> Result<()> {
        self.engine.delete(self.tenant, &key(id))
    }

    #[inline]
    pub fn get_any(&mut self) -> Result<()> {
        let id = self.dice.below(self.keys);
        self.get(id, id)
    }

    #[inline]
    pub fn set_any(&mut self) -> Result<()> {
        let id = self.dice.below(self.keys);
        self.set(id, id)
    }

    /// A read or an update, with equal chances.
    #[inline]
    pub fn get_or_set(&mut self, id: u64) -> Result<()> {
        if self.dice.below(2) == 0 { self.get(id, id) } else { self.set(id, id) }
    }

    /// Returns the number of rows, having checked their order and their values.
    pub fn scan(&self, from: &[u8], limit: usize) -> Result<usize> {
        let (mut rows, mut right, mut previous) = (0, true, None);
        self.engine.scan(self.tenant, from, limit, |key, value| {
            let position = key.try_into().ok().map(u128::from_be_bytes);
            right &=
                position > previous && id_of(key).is_some_and(|id| self.payload.matches(value, id));
            previous = position;
            rows += 1;
        })?;
        ensure!(right, "a scan gave a wrong value or rows out of order");
        Ok(rows)
    }
}

pub fn reader<E: Engine>(engine: &E, shape: Shape, worker: usize) -> impl FnMut() -> Result<()> {
    let mut client = Client::new(engine, 0, shape, worker);
    move || client.get_any()
}

pub fn writer<E: Engine>(
    engine: &E,
    tenant: usize,
    shape: Shape,
    worker: usize,
) -> impl FnMut() -> Result<()> {
    let mut client = Client::new(engine, tenant, shape, worker);
    move || client.set_any()
}
