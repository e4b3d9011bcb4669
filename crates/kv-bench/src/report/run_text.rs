//! A run, for a terminal.

use std::fmt;

use crate::Run;
use crate::run::Latency;
use crate::text::grid::{Grid, write_notes, write_wrapped};
use crate::text::units::{grouped, latency, size};
use crate::text::{counted, excerpt};

const MAX_TENANT_ROWS: usize = 32;

fn cells(name: String, figures: &Latency) -> impl Iterator<Item = String> {
    [name, grouped(figures.ops as f64), grouped(figures.ops_per_s)]
        .into_iter()
        .chain(figures.micros().map(latency))
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tenants, workers) =
            (counted(self.tenants.len(), "tenant"), counted(self.workers, "worker"));
        writeln!(
            f,
            "{}: {}, {}, {tenants}, {workers}",
            self.workload, self.layout, self.durability
        )?;
        writeln!(
            f,
            "{} ops/s: {} in {:.2} s, {}, {} logged",
            grouped(self.all.ops_per_s),
            counted(self.all.ops as usize, "operation"),
            self.duration_s,
            counted(self.errors as usize, "error"),
            size(self.log_bytes)
        )?;
        match self.unsteadiness {
            None => writeln!(f, "Steady, after a warm-up of {:.1} s.", self.warm_up_s)?,
            Some(reason) => writeln!(f, "Not steady, so take it as a burst: {reason}.")?,
        }
        self.error_messages.iter().try_for_each(|message| write_wrapped(f, "Failed ", message))?;

        let header = |first| [first, "ops", "ops/s"].into_iter().chain(Latency::COLUMNS);
        let mut operations = Grid::new(header("operation"));
        for (operation, figures) in &self.operations {
            operations.row(cells(operation.name().to_owned(), figures));
        }
        operations.row(cells("all".to_owned(), &self.all));
        let mut tenants = Grid::new(header("tenant").chain(["errors", "logged"]));
        for tenant in self.tenants.iter().take(MAX_TENANT_ROWS) {
            tenants.row(
                cells(excerpt(&tenant.name), &tenant.all)
                    .chain([grouped(tenant.errors as f64), size(tenant.log_bytes)]),
            );
        }
        write!(f, "\n{operations}\n{tenants}")?;
        if let Some(more @ 1..) = self.tenants.len().checked_sub(MAX_TENANT_ROWS) {
            writeln!(f, "and {}, in the JSON and CSV", counted(more, "more tenant"))?;
        }
        write_notes(f, &self.notes)
    }
}
