//! The figures of each row, kept in a JSON file a row so that rows can be measured again singly.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::engines::EngineName;

/// What one process measured, by case.
pub type Figures = BTreeMap<String, f64>;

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
    pub failed: BTreeSet<EngineName>,
    pub cases: BTreeMap<String, BTreeMap<EngineName, Runs>>,
}

impl RowResults {
    pub fn new(hardware: &str, seconds: f64) -> Self {
        Self {
            hardware: hardware.to_owned(),
            seconds,
            failed: BTreeSet::new(),
            cases: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, engine: EngineName, figures: Figures) {
        for (case, figure) in figures {
            self.cases.entry(case).or_default().entry(engine).or_default().0.push(figure);
        }
    }

    pub fn load(out: &Path, row: &str) -> Result<Option<Self>> {
        let path = path_of(out, row);
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_slice(&fs::read(&path)?)
            .with_context(|| format!("reading {}", path.display()))
    }

    /// Keeps the earlier figures that were not measured again, if the hardware and the run length are the same.
    /// An engine that failed keeps no figure.
    pub fn save_over_earlier(mut self, out: &Path, row: &str) -> Result<()> {
        let comparable =
            |earlier: &Self| earlier.hardware == self.hardware && earlier.seconds == self.seconds;
        if let Some(earlier) = Self::load(out, row)?.filter(comparable) {
            let measured =
                |engine: &EngineName| self.cases.values().any(|runs| runs.contains_key(engine));
            self.failed.extend(earlier.failed.into_iter().filter(|engine| !measured(engine)));
            for (case, by_engine) in earlier.cases {
                for (engine, runs) in by_engine {
                    self.cases.entry(case.clone()).or_default().entry(engine).or_insert(runs);
                }
            }
        }
        for by_engine in self.cases.values_mut() {
            by_engine.retain(|engine, _| !self.failed.contains(engine));
        }
        fs::create_dir_all(out.join("results"))?;
        Ok(fs::write(path_of(out, row), serde_json::to_string(&self)? + "\n")?)
    }
}

fn path_of(out: &Path, row: &str) -> PathBuf {
    out.join("results").join(format!("{row}.json"))
}
