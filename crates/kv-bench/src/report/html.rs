//! A diagnosis as a page.

use super::charts;
use super::page::{Page, figure, legend, shard_map};
use crate::Diagnosis;
use crate::diagnose::Point;

impl Diagnosis {
    /// The report as one self-contained page.
    pub fn to_html(&self) -> String {
        let (columns, layouts) =
            (self.columns(), legend("layout", self.layouts.iter().map(|it| it.run.layout)));
        let scaling = |by: &str, points: &[Point], count| {
            let title = Diagnosis::scaling_title(by, points);
            figure(&title, &(charts::scaling(&title, points, count) + &layouts))
        };
        let own = [
            figure("ops/s in each second", &(charts::timeline(&self.layouts) + &layouts)),
            figure("Latency", &(charts::percentiles(&self.layouts) + &layouts)),
            figure("Hit rate by memory budget", &charts::budget_curve(columns[0].1)),
        ];
        let others = [
            scaling("workers", &self.worker_scaling, |point| point.workers),
            scaling("tenants", &self.tenant_scaling, |point| point.tenants),
            format!("<div>{}</div>", columns.map(shard_map).concat()),
        ];
        Page {
            title: &self.workload,
            shape: self.shape(),
            heading: &self.verdict,
            findings: &self.findings,
            notes: &self.notes,
            columns: &columns,
            figures: format!("<div class=three>{}{}</div>", own.concat(), others.concat()),
            tables: &self.tables(),
        }
        .to_html()
    }
}
