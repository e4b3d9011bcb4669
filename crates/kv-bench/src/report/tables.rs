//! The tables of a diagnosis, which the text and the page share.

use crate::Diagnosis;
use crate::diagnose::{Fairness, LayoutRun, Point, Standing, Waits};
use crate::run::Latency;
use crate::text::grid::Grid;
use crate::text::units::{grouped, latency, percent, size};
use crate::text::{counted, excerpt};

const HOT_KEYS: usize = 5;

pub(super) const NO_FINDINGS: &str =
    "No findings: no wait takes enough of the workers' time to be worth a change.";

/// A table with a column for each layout.
struct SideBySide<'a>(&'a [LayoutRun; 2], Grid);

impl SideBySide<'_> {
    fn row(&mut self, name: impl Into<String>, cell: impl Fn(&LayoutRun) -> String) {
        self.1.row([name.into(), cell(&self.0[0]), cell(&self.0[1])]);
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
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

    pub(super) fn throughput_table(&self) -> Grid {
        let mut table = self.side_by_side("Throughput and latency");
        table.row("ops/s, median round", |layout| grouped(layout.run.ops_per_s()));
        table.row("spread of the rounds", |layout| percent(layout.rounds_ops_per_s.spread()));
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

    pub(super) fn waits_table(&self) -> Grid {
        let mut table = self.side_by_side("Share of worker time");
        for (index, stage) in Waits::STAGES.into_iter().enumerate() {
            table.row(stage, |layout| percent(layout.contention.waits.shares()[index]));
        }
        table.row("the rest", |layout| percent(layout.contention.waits.rest()));
        table.row("of all that, waiting for a core", |layout| {
            or_dash(layout.contention.load.core_queue.map(percent))
        });
        table
            .row("use of the cores", |layout| or_dash(layout.contention.load.cpu_use.map(percent)));
        table.1
    }

    pub(super) fn shards_table(&self) -> Grid {
        let mut table = self.side_by_side("Shard spread");
        table.row("shards in use, of 256", |layout| {
            layout.contention.shard_uses.iter().filter(|uses| **uses > 0.0).count().to_string()
        });
        table.row("key uses of the busiest (even: 0.4%)", |layout| {
            percent(layout.contention.busiest_shard().1)
        });
        table.row("worker time on the most awaited", |layout| {
            percent(layout.contention.shard_waits.iter().copied().fold(0.0, f64::max))
        });
        table.1
    }

    pub(super) fn hot_keys_table(&self) -> Grid {
        let contention = &self.layouts[0].contention;
        let mut table =
            Grid::new(["Hot keys, in single-file", "tenant", "key uses", "shard", "its wait"]);
        // A key that the sample met only a few times is there by chance.
        let met_often =
            |share: f64| share * contention.load.sampled_uses as f64 >= 8.0 && share >= 0.001;
        for hot in contention.hot_keys.iter().take(HOT_KEYS).filter(|hot| met_often(hot.share)) {
            let wait = or_dash(contention.shard_waits.get(hot.shard).copied().map(percent));
            table.row([
                excerpt(&hot.key),
                excerpt(&hot.tenant),
                percent(hot.share),
                hot.shard.to_string(),
                wait,
            ]);
        }
        if table.rows.len() == 1 {
            table = Grid::new(["Hot keys: none stands out."]);
        }
        table
    }

    pub(super) fn fairness_table(&self) -> Grid {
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

    pub(super) fn scaling_table(title: &str, points: &[Point]) -> Grid {
        let mut table = Grid::new([title, "single-file", "file-per-tenant"]);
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
