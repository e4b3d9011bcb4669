//! The diagnosis of a running store, for a terminal and as a page.

use std::fmt;

use super::waits::{self, Column};
use super::{charts, diagnosis_text, page};
use crate::diagnose::LiveDiagnosis;
use crate::text::grid::{Grid, write_notes, write_wrapped};
use crate::text::units::{grouped, latency, percent};
use crate::text::{counted, excerpt};

const TENANTS: usize = 10;

impl LiveDiagnosis {
    fn column(&self) -> Column<'_> {
        (self.layout(), &self.seen.evidence)
    }

    fn shape(&self) -> String {
        let seen = &self.seen.evidence;
        let (tenants, cores) =
            (counted(seen.vitals.tenants, "tenant"), counted(seen.contention.load.cores, "core"));
        let durability = if seen.is_buffered { "buffered" } else { "sync" };
        format!("{}: {}, {durability}, {tenants}, on {cores}", self.dir, self.layout())
    }

    fn summary(&self) -> String {
        let (all, seen) = (&self.seen.all, &self.seen.evidence);
        if all.reads_per_s + all.writes_per_s == 0.0 {
            return format!("No calls over {:.1} s.", seen.elapsed_s);
        }
        format!(
            "{} calls a second over {:.1} s, with a p99 of {}. On average {:.2} were under way.",
            grouped(all.reads_per_s + all.writes_per_s),
            seen.elapsed_s,
            latency(all.p99_us),
            seen.callers
        )
    }

    fn tables(&self) -> [Grid; 5] {
        let mut tenants =
            Grid::new(["Busiest tenants", "reads/s", "writes/s", "p50", "p99", "hit rate"]);
        for it in self
            .seen
            .tenants
            .iter()
            .filter(|it| it.reads_per_s + it.writes_per_s > 0.0)
            .take(TENANTS)
        {
            let (rates, times) = (
                [it.reads_per_s, it.writes_per_s].map(grouped),
                [it.p50_us, it.p99_us].map(latency),
            );
            tenants.row(
                [excerpt(&it.tenant)]
                    .into_iter()
                    .chain(rates)
                    .chain(times)
                    .chain([waits::or_dash(it.hit_rate.map(percent))]),
            );
        }
        let column @ (_, seen) = self.column();
        [
            waits::waits_table(&[column]),
            waits::curve_table(seen),
            tenants,
            waits::hot_keys_table(column),
            waits::shards_table(&[column]),
        ]
    }

    pub(crate) fn to_html(&self) -> String {
        let column @ (_, seen) = self.column();
        let figures = [
            page::figure("Hit rate by memory budget", &charts::budget_curve(seen)),
            page::shard_map(column),
        ];
        page::Page {
            title: &self.dir,
            shape: self.shape(),
            heading: &self.summary(),
            findings: &self.findings,
            notes: &self.notes,
            columns: &[column],
            figures: format!("<div class=two>{}</div>", figures.concat()),
            tables: &self.tables(),
        }
        .to_html()
    }
}

impl fmt::Display for LiveDiagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_wrapped(f, "Store: ", &self.shape())?;
        write_wrapped(f, "Seen:  ", &self.summary())?;
        diagnosis_text::write_findings(f, &self.findings, &self.seen.evidence)?;
        self.tables().iter().try_for_each(|table| write!(f, "\n{table}"))?;
        write_notes(f, &self.notes)
    }
}
