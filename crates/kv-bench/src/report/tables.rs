//! The tables of a diagnosis, which the text and the page share.

use super::waits::{self, Column, or_dash};
use crate::Diagnosis;
use crate::diagnose::{Fairness, LayoutRun, Point, Standing};
use crate::run::Latency;
use crate::text::grid::Grid;
use crate::text::units::{grouped, latency, percent, size};
use crate::text::{counted, excerpt};

/// A table with a column for each layout.
struct SideBySide<'a>(&'a [LayoutRun; 2], Grid);

impl SideBySide<'_> {
    fn row(&mut self, name: impl Into<String>, cell: impl Fn(&LayoutRun) -> String) {
        self.1.row([name.into(), cell(&self.0[0]), cell(&self.0[1])]);
    }
}

impl Diagnosis {
    fn side_by_side(&self, title: &str) -> SideBySide<'_> {
        SideBySide(
            &self.layouts,
            Grid::new([title, self.layouts[0].run.layout, self.layouts[1].run.layout]),
        )
    }

    pub(super) fn shape(&self) -> String {
        let (run, load) = (&self.layouts[0].run, &self.layouts[0].contention.load);
        let (tenants, workers) =
            (counted(run.tenants.len(), "tenant"), counted(run.workers, "worker"));
        format!(
            "{}: {tenants}, {workers}, {}, on {}",
            self.workload,
            run.durability,
            counted(load.cores, "core")
        )
    }

    pub(super) fn tables(&self) -> [Grid; 9] {
        let columns = self.columns();
        [
            self.throughput_table(),
            waits::waits_table(&columns),
            waits::curve_table(columns[0].1),
            self.fairness_table(),
            waits::hot_keys_table(columns[0]),
            waits::shards_table(&columns),
            Diagnosis::scaling_table("workers", &self.worker_scaling),
            Diagnosis::scaling_table("tenants", &self.tenant_scaling),
            self.file_system.table(),
        ]
    }

    fn throughput_table(&self) -> Grid {
        let mut table = self.side_by_side("Throughput and latency");
        table.row("ops/s, median round", |layout| grouped(layout.run.ops_per_s()));
        table.row("that round was", |layout| {
            if layout.run.steady { "steady" } else { "a burst" }.to_owned()
        });
        table.row("warm-up + measured", |it| {
            format!("{:.1} + {:.1} s", it.run.warm_up_s, it.run.duration_s)
        });
        table.row("rounds", |layout| layout.rounds_ops_per_s.rates.len().to_string());
        for (index, name) in Latency::COLUMNS.into_iter().enumerate() {
            table.row(name, |layout| latency(layout.run.all.micros()[index]));
        }
        for operation in self.layouts[0].run.operations.keys() {
            let p99 = |layout: &LayoutRun| {
                or_dash(layout.run.operations.get(operation).map(|figures| latency(figures.p99_us)))
            };
            table.row(format!("{} p99", operation.name()), p99);
        }
        table.row("logged", |layout| size(layout.run.log_bytes));
        table.row("errors", |layout| grouped(layout.run.errors as f64));
        table.1
    }

    /// Each layout's name and evidence.
    pub(super) fn columns(&self) -> [Column<'_>; 2] {
        self.layouts.each_ref().map(|layout| (layout.run.layout, &layout.evidence))
    }

    fn fairness_table(&self) -> Grid {
        if self.layouts[0].fairness.is_none() {
            return Grid::new(["Fairness: there is one tenant."]);
        }
        let mut table = self.side_by_side("Fairness");
        let mut row = |name: String, cell: &dyn Fn(&Fairness) -> Option<String>| {
            table.row(name, |layout| or_dash(layout.fairness.as_ref().and_then(cell)));
        };
        type Pick = fn(&Fairness) -> &Standing;
        for (which, pick) in [
            ("busiest", (|fairness| &fairness.busy) as Pick),
            ("quietest", |fairness| &fairness.quiet),
        ] {
            row(format!("{which} tenant"), &|fairness| Some(excerpt(&pick(fairness).name)));
            row("  its workers".to_owned(), &|fairness| {
                pick(fairness).workers.map(|workers| workers.to_string())
            });
            row("  its ops/s".to_owned(), &|fairness| Some(grouped(pick(fairness).ops_per_s)));
            row("  its p99".to_owned(), &|fairness| Some(latency(pick(fairness).p99_us)));
        }
        row("ops a worker, worst tenant over best".to_owned(), &|fairness| {
            fairness.evenness.map(percent)
        });
        table.1
    }

    pub(super) fn scaling_title(by: &str, points: &[Point]) -> String {
        format!(
            "ops/s by {by}{}",
            if points.iter().all(|it| it.steady) { "" } else { ", in bursts" }
        )
    }

    fn scaling_table(by: &str, points: &[Point]) -> Grid {
        let mut table =
            Grid::new([&Diagnosis::scaling_title(by, points), "single-file", "file-per-tenant"]);
        for point in points {
            let name = format!(
                "{}, {}",
                counted(point.tenants, "tenant"),
                counted(point.workers, "worker")
            );
            table.row([
                name,
                grouped(point.single_file_ops_per_s),
                grouped(point.file_per_tenant_ops_per_s),
            ]);
        }
        table
    }
}
