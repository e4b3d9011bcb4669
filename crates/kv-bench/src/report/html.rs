//! A diagnosis as one page, with no script and nothing to fetch.

use super::charts;
use super::tables::NO_FINDINGS;
use crate::Diagnosis;
use crate::diagnose::Waits;
use crate::text::grid::Grid;
use crate::text::html;
use crate::text::units::percent;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

impl Diagnosis {
    /// The report as one self-contained page.
    pub fn to_html(&self) -> String {
        let layouts = legend("layout", self.layouts.iter().map(|layout| layout.run.layout));
        let stages = legend("stage", Waits::STAGES.into_iter().chain(["the rest"]));
        let workers = charts::scaling("Throughput by workers", &self.worker_scaling, |p| p.workers);
        let tenants = charts::scaling("Throughput by tenants", &self.tenant_scaling, |p| p.tenants);
        let curves = [
            figure("ops/s by workers", &(workers + &layouts)),
            figure("ops/s by tenants", &(tenants + &layouts)),
            figure("Latency", &(charts::percentiles(&self.layouts) + &layouts)),
        ];
        let maps = self.layouts.each_ref().map(|layout| {
            let key = "<p class=legend>Darker shards get more key uses; outlined ones take 2% or more of worker time.</p>";
            figure(&format!("The 256 shards in {}", layout.run.layout), &(charts::heat_map(&layout.contention) + key))
        });
        let tables = [
            self.throughput_table(),
            self.waits_table(),
            self.fairness_table(),
            self.hot_keys_table(),
            self.shards_table(),
            self.file_system.table(),
            Diagnosis::scaling_table("ops/s by workers", &self.worker_scaling),
            Diagnosis::scaling_table("ops/s by tenants", &self.tenant_scaling),
        ];
        [
            HEAD.to_owned(),
            format!(
                "<title>kv-bench: {}</title>\n<style>\n{}</style>",
                html(&self.workload),
                include_str!("page.css")
            ),
            format!(
                "<main>\n<p class=shape>{}</p>\n<h1>{}</h1>",
                html(&self.shape()),
                html(&self.verdict)
            ),
            self.findings_html(),
            self.notes.iter().map(|note| format!("<p class=note>{}</p>", html(note))).collect(),
            figure(
                "Where the workers' time goes",
                &(charts::stacked_waits(&self.layouts) + &stages),
            ),
            format!("<div class=three>{}</div>", curves.concat()),
            format!("<div class=two>{}</div>", maps.concat()),
            format!(
                "<div class=two>{}</div>\n</main>\n</html>\n",
                tables.map(|rows| table(&rows)).concat()
            ),
        ]
        .join("\n")
    }

    fn findings_html(&self) -> String {
        if self.findings.is_empty() {
            return format!("<section class=healthy>{NO_FINDINGS}</section>");
        }
        let sections = self.findings.iter().map(|finding| {
            format!(
                "<section><h2>{} <small>{} of worker time in {}</small></h2><p>{}</p><p><b>Advice.</b> {}</p></section>",
                <&str>::from(finding.cause),
                percent(finding.share),
                finding.layout,
                html(&finding.evidence),
                html(&finding.advice)
            )
        });
        sections.collect()
    }
}

fn figure(caption: &str, body: &str) -> String {
    format!("<figure><figcaption>{caption}</figcaption>{body}</figure>")
}

fn legend<'a>(class: &str, names: impl Iterator<Item = &'a str>) -> String {
    let keys: String = names
        .enumerate()
        .map(|(index, name)| format!("<span><i class={class}{index}></i>{name}</span> "))
        .collect();
    format!("<p class=legend>{keys}</p>")
}

fn table(table: &Grid) -> String {
    let rows = table.rows.iter().enumerate().map(|(index, cells)| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", html(cell))).collect::<String>()
        )
    });
    format!("<figure><table>{}</table></figure>", rows.collect::<String>())
}
