//! A run, for a spreadsheet.

use std::path::Path;

use crate::run::{Latency, TenantRun};
use crate::text::spreadsheet;
use crate::{Error, Result, Run};

const FIGURES: [&str; 9] =
    ["ops", "ops_per_s", "p50_us", "p95_us", "p99_us", "p999_us", "mean_us", "min_us", "max_us"];

/// The leading cells of each row, and its figures.
type Rows<'a> = Vec<(Vec<String>, &'a Latency)>;

impl Run {
    /// Writes `operations.csv`, `tenants.csv` and `tenant_operations.csv` into `dir`, which is created if need be.
    pub fn write_csv(&self, dir: impl AsRef<Path>) -> Result<()> {
        let dir = dir.as_ref();
        std::fs::create_dir_all(dir).map_err(|cause| Error::io("create", dir, cause))?;
        let (mut operations, mut tenants, mut both) = (Vec::new(), Vec::new(), Vec::new());
        for (operation, figures) in &self.operations {
            operations.push((vec![operation.name().to_owned()], figures));
        }
        for TenantRun { name, all, errors, log_bytes, operations, .. } in &self.tenants {
            tenants.push((vec![spreadsheet(name), errors.to_string(), log_bytes.to_string()], all));
            for (operation, figures) in operations {
                both.push((vec![spreadsheet(name), operation.name().to_owned()], figures));
            }
        }
        self.write_file(&dir.join("operations.csv"), &["operation"], operations)?;
        self.write_file(&dir.join("tenants.csv"), &["tenant", "errors", "log_bytes"], tenants)?;
        self.write_file(&dir.join("tenant_operations.csv"), &["tenant", "operation"], both)
    }

    fn write_file(&self, path: &Path, names: &[&str], rows: Rows<'_>) -> Result<()> {
        let write = || -> csv::Result<()> {
            let mut file = csv::Writer::from_path(path)?;
            file.write_record(["layout", "durability"].iter().chain(names).chain(&FIGURES))?;
            for (cells, figures) in rows {
                let run = [self.layout, self.durability].map(str::to_owned).into_iter();
                let counts = [figures.ops.to_string(), format!("{:.1}", figures.ops_per_s)];
                file.write_record(
                    run.chain(cells)
                        .chain(counts)
                        .chain(figures.micros().map(|us| format!("{us:.3}"))),
                )?;
            }
            Ok(file.flush()?)
        };
        write().map_err(|cause| Error::io("write", path, cause))
    }
}
