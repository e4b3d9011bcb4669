//! What every row needs: a loaded store, checked operations on it, and somewhere to put its figures.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{
    data::{Dice, Payload, id_of, key},
    engines::{Engine, EngineName, Mode, Setup},
    machine::MIB,
    results::Figures,
    timed,
};

/// A tenant's rows: ids from 0, each value tagged with its id.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    pub value_bytes: usize,
}

pub struct Bench {
    pub engine: EngineName,
    pub dir: PathBuf,
    pub seconds: f64,
    pub figures: Figures,
    case_filter: String,
}

impl Bench {
    pub fn new(engine: EngineName, dir: &Path, seconds: f64, case_filter: &str) -> Self {
        Self {
            engine,
            dir: dir.to_owned(),
            seconds,
            figures: Figures::new(),
            case_filter: case_filter.to_owned(),
        }
    }

    pub fn setup(&self, mode: Mode, tenants: usize) -> Setup {
        Setup { engine: self.engine, dir: self.dir.clone(), mode, budget_bytes: 512 * MIB, tenants }
    }

    pub fn buffered_within(&self, budget_mib: usize, tenants: usize) -> Setup {
        Setup { budget_bytes: budget_mib * MIB, ..self.setup(Mode::Buffered, tenants) }
    }

    /// A store that is loaded, settled and read once. It is never closed: the process ends instead.
    pub fn loaded<E: Engine>(
        &self,
        mode: Mode,
        tenants: usize,
        shape: Shape,
    ) -> Result<&'static E> {
        let engine = Box::leak(Box::new(E::open(&self.setup(mode, tenants))?));
        (0..tenants).try_for_each(|tenant| load(engine, tenant, shape))?;
        engine.settle()?;
        for tenant in 0..tenants {
            let client = Client::new(engine, tenant, shape, 0);
            (0..shape.keys).try_for_each(|id| client.get(id, id))?;
        }
        Ok(engine)
    }

    /// The thread counts for every engine, and for ours those that show how it scales.
    pub fn threads(&self, all: &[usize], ours: &[usize]) -> Vec<usize> {
        [all, if self.engine.is_ours() { ours } else { &[] }].concat()
    }

    pub fn note(&mut self, case: impl Into<String>, figure: f64) {
        self.figures.insert(case.into(), figure);
    }

    /// Notes the operations a second of `threads` workers as the case "NAME, N threads".
    pub fn time<Op>(
        &mut self,
        name: &str,
        threads: usize,
        worker: impl Fn(usize) -> Op + Sync,
    ) -> Result<()>
    where
        Op: FnMut() -> Result<()>,
    {
        let case = format!("{name}, {threads} thread{}", if threads == 1 { "" } else { "s" });
        if case.contains(&self.case_filter) {
            self.note(case, timed::run(threads, self.seconds, worker)?.per_second());
        }
        Ok(())
    }
}

/// In key order: random batches would leave a copy-on-write tree with a long free list that slows its later writes.
pub fn load(engine: &impl Engine, tenant: usize, shape: Shape) -> Result<()> {
    let mut payload = Payload::new(shape.value_bytes);
    let mut ids: Vec<_> = (0..shape.keys).collect();
    ids.sort_unstable_by_key(|&id| key(id));
    for batch in ids.chunks(16 * MIB / shape.value_bytes) {
        engine.load(
            tenant,
            &batch.iter().map(|&id| (key(id), payload.tagged(id).to_vec())).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}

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
