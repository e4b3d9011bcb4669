//! What every row needs: its sizes, a loaded store, and somewhere to put its figures.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::client::Client;
use crate::{
    data::{KEY_BYTES, Payload, key},
    engines::{Engine, EngineName, Mode, Setup},
    machine::MIB,
    results::Outcome,
    settings::Settings,
    timed,
};

/// A tenant's rows: ids from 0, each value tagged with its id.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    pub value_bytes: usize,
}

impl Shape {
    /// As many rows as make up `bytes` of keys and values.
    pub fn filling(bytes: usize, value_bytes: usize) -> Self {
        Self { keys: bytes.div_ceil(KEY_BYTES + value_bytes) as u64, value_bytes }
    }

    pub fn row_bytes(self) -> f64 {
        (KEY_BYTES + self.value_bytes) as f64
    }

    pub fn bytes(self) -> f64 {
        self.keys as f64 * self.row_bytes()
    }
}

pub struct Bench {
    pub engine: EngineName,
    pub dir: PathBuf,
    pub settings: Settings,
    pub outcome: Outcome,
}

impl Bench {
    pub fn new(engine: EngineName, dir: &Path, settings: &Settings) -> Self {
        Self {
            engine,
            dir: dir.to_owned(),
            settings: settings.clone(),
            outcome: Outcome::default(),
        }
    }

    /// How long a case that is defined to last `defined_seconds` lasts in this run.
    pub fn seconds(&self, defined_seconds: f64) -> f64 {
        defined_seconds * self.settings.seconds
    }

    /// How large a count or a size is in this run.
    pub fn scaled(&self, defined: u64) -> u64 {
        (defined as f64 * self.settings.scale).ceil() as u64
    }

    pub fn shape(&self, defined: Shape) -> Shape {
        Shape { keys: self.scaled(defined.keys), ..defined }
    }

    pub fn setup(&self, mode: Mode, tenants: usize) -> Setup {
        Setup { mode, ..self.buffered_within(512, tenants) }
    }

    pub fn buffered_within(&self, budget_mib: usize, tenants: usize) -> Setup {
        Setup {
            engine: self.engine,
            dir: self.dir.clone(),
            mode: Mode::Buffered,
            budget_bytes: (self.scaled((budget_mib * MIB) as u64) as usize).max(4 * MIB),
            tenants,
            value_bytes: None,
        }
    }

    /// A store that is loaded, settled and read once. It is never closed: the process ends instead.
    pub fn loaded<E: Engine>(
        &self,
        mode: Mode,
        tenants: usize,
        shape: Shape,
    ) -> Result<&'static E> {
        let engine = Box::leak(Box::new(open_loaded(&self.setup(mode, tenants), shape)?));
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

    pub fn wants(&self, case: &str) -> bool {
        case.contains(&self.settings.case)
    }

    pub fn note(&mut self, case: impl Into<String>, figure: f64) {
        self.outcome.figures.insert(case.into(), figure);
    }

    /// Notes the operations a second, and those of each second if there were several.
    pub fn note_tally(&mut self, case: &str, tally: &timed::Tally) {
        self.note(case, tally.per_second());
        let timeline = tally.timeline();
        if timeline.len() > 1 {
            self.outcome.timelines.insert(case.to_owned(), timeline);
        }
    }

    /// Notes the operations a second of `threads` workers, over one second, as the case "NAME, N threads".
    pub fn time<Op>(
        &mut self,
        name: &str,
        threads: usize,
        worker: impl Fn(usize) -> Op + Sync,
    ) -> Result<()>
    where
        Op: FnMut() -> Result<()>,
    {
        self.time_over(1.0, name, threads, worker)
    }

    pub fn time_over<Op>(
        &mut self,
        defined_seconds: f64,
        name: &str,
        threads: usize,
        worker: impl Fn(usize) -> Op + Sync,
    ) -> Result<()>
    where
        Op: FnMut() -> Result<()>,
    {
        let case = format!("{name}, {threads} thread{}", if threads == 1 { "" } else { "s" });
        if self.wants(&case) {
            self.note_tally(&case, &timed::run(threads, self.seconds(defined_seconds), worker)?);
        }
        Ok(())
    }
}

/// Opens a store, gives each tenant the rows of `shape`, and settles it.
/// They go in key order: random batches would leave a copy-on-write tree with a long free list that slows its later writes.
pub fn open_loaded<E: Engine>(setup: &Setup, shape: Shape) -> Result<E> {
    let engine = E::open(setup)?;
    let mut payload = Payload::new(shape.value_bytes);
    let mut ids: Vec<_> = (0..shape.keys).collect();
    ids.sort_unstable_by_key(|&id| key(id));
    let batch_rows = (setup.budget_bytes / 8).min(16 * MIB).div_ceil(shape.value_bytes);
    for tenant in 0..setup.tenants {
        for batch in ids.chunks(batch_rows) {
            let rows: Vec<_> =
                batch.iter().map(|&id| (key(id), payload.tagged(id).to_vec())).collect();
            engine.load(tenant, &rows)?;
        }
    }
    engine.settle()?;
    Ok(engine)
}
