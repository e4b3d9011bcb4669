//! A run, for a spreadsheet.

use std::path::Path;

use crate::run::Latency;
use crate::text::spreadsheet;
use crate::{Error, Result, Run};

const FIGURES: [&str; 9] =
    ["ops", "ops_per_s", "p50_us", "p95_us", "p99_us", "p999_us", "mean_us", "min_us", "max_us"];

impl Run {
    /// Writes `operations.csv`, `tenants.csv` and `tenant_operations.csv` into `dir`, which is created if need be.
    pub fn write_csv(&self, dir: impl AsRef<Path>) -> Result<()> {
        let dir = dir.as_ref();
        std::fs::create_dir_all(dir).map_err(|cause| Error::io("create", dir, cause))?;
        let operations = self
            .operations
            .iter()
            .map(|(operation, figures)| (vec![operation.name().to_owned()], figures));
        self.write_file(&dir.join("operations.csv"), &["operation"], operations)?;
        let tenants = self.tenants.iter().map(|tenant| {
            (
                vec![
                    spreadsheet(&tenant.name),
                    tenant.errors.to_string(),
                    tenant.log_bytes.to_string(),
                ],
                &tenant.all,
            )
        });
        self.write_file(&dir.join("tenants.csv"), &["tenant", "errors", "log_bytes"], tenants)?;
        let both = self.tenants.iter().flat_map(|tenant| {
            let name = spreadsheet(&tenant.name);
            tenant.operations.iter().map(move |(operation, figures)| {
                (vec![name.clone(), operation.name().to_owned()], figures)
            })
        });
        self.write_file(&dir.join("tenant_operations.csv"), &["tenant", "operation"], both)
    }

    fn write_file<'a>(
        &self,
        path: &Path,
        names: &[&str],
        rows: impl Iterator<Item = (Vec<String>, &'a Latency)>,
    ) -> Result<()> {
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
