//! The figures of each row, kept in a JSON file a row so that rows can be measured again singly.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{engines::EngineName, settings::Settings};

/// What one process measured, by case.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub figures: BTreeMap<String, f64>,
    /// The operations of each second.
    pub timelines: BTreeMap<String, Vec<u64>>,
}

/// Something for each case and engine.
pub type ByCase<T> = BTreeMap<String, BTreeMap<EngineName, T>>;

/// One figure a round; never empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Runs(Vec<f64>);

impl Runs {
    pub fn median(&self) -> f64 {
        median(self.0.clone())
    }

    /// Half the distance between the extremes, as a share of the median. `None` for a single round.
    pub fn spread(&self) -> Option<f64> {
        let low = self.0.iter().copied().fold(f64::INFINITY, f64::min);
        let high = self.0.iter().copied().fold(0.0, f64::max);
        (self.0.len() > 1).then(|| (high - low) / 2.0 / self.median())
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RowResults {
    pub hardware: String,
    pub seconds: f64,
    pub scale: f64,
    pub failed: BTreeSet<EngineName>,
    pub cases: ByCase<Runs>,
    /// The operations of each second, for each round.
    pub timelines: ByCase<Vec<Vec<u64>>>,
}

impl RowResults {
    pub fn new(hardware: &str, settings: &Settings) -> Self {
        Self {
            hardware: hardware.to_owned(),
            seconds: settings.seconds,
            scale: settings.scale,
            timelines: BTreeMap::new(),
            failed: BTreeSet::new(),
            cases: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, engine: EngineName, outcome: Outcome) {
        for (case, timeline) in outcome.timelines {
            self.timelines.entry(case).or_default().entry(engine).or_default().push(timeline);
        }
        for (case, figure) in outcome.figures {
            self.cases.entry(case).or_default().entry(engine).or_default().0.push(figure);
        }
    }

    /// A file of another form is ignored, so that measuring the row again replaces it.
    pub fn load(out: &Path, row: &str) -> Result<Option<Self>> {
        let path = path_of(out, row);
        if !path.exists() {
            return Ok(None);
        }
        Ok(serde_json::from_slice(&fs::read(&path)?)
            .inspect_err(|error| eprintln!("ignoring {}: {error}", path.display()))
            .ok())
    }

    /// Keeps the earlier figures that were not measured again, if the hardware, the run length and the scale are the same.
    /// An engine that failed keeps no figure.
    pub fn save_over_earlier(mut self, out: &Path, row: &str) -> Result<()> {
        let comparable = |earlier: &Self| {
            earlier.hardware == self.hardware
                && earlier.seconds == self.seconds
                && earlier.scale == self.scale
        };
        if let Some(earlier) = Self::load(out, row)?.filter(comparable) {
            let measured =
                |engine: &EngineName| self.cases.values().any(|runs| runs.contains_key(engine));
            self.failed.extend(earlier.failed.into_iter().filter(|engine| !measured(engine)));
            fill_gaps(&mut self.cases, earlier.cases);
            fill_gaps(&mut self.timelines, earlier.timelines);
        }
        forget(&mut self.cases, &self.failed);
        forget(&mut self.timelines, &self.failed);
        fs::create_dir_all(out.join("results"))?;
        Ok(fs::write(path_of(out, row), serde_json::to_string(&self)? + "\n")?)
    }
}

fn fill_gaps<T>(new: &mut ByCase<T>, earlier: ByCase<T>) {
    for (case, by_engine) in earlier {
        for (engine, kept) in by_engine {
            new.entry(case.clone()).or_default().entry(engine).or_insert(kept);
        }
    }
}

fn forget<T>(cases: &mut ByCase<T>, engines: &BTreeSet<EngineName>) {
    for by_engine in cases.values_mut() {
        by_engine.retain(|engine, _| !engines.contains(engine));
    }
}

fn path_of(out: &Path, row: &str) -> PathBuf {
    out.join("results").join(format!("{row}.json"))
}
