//! A report as one page, with no script and nothing to fetch.

use super::charts;
use super::waits::{Column, NO_FINDINGS, shares, whole};
use crate::diagnose::Finding;
use crate::text::grid::Grid;
use crate::text::html;
use crate::text::units::percent;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

/// All is plain text but `figures`.
pub(super) struct Page<'a> {
    pub title: &'a str,
    pub shape: String,
    pub heading: &'a str,
    pub findings: &'a [Finding],
    pub notes: &'a [String],
    pub columns: &'a [Column<'a>],
    pub figures: String,
    pub tables: &'a [Grid],
}

impl Page<'_> {
    pub fn to_html(&self) -> String {
        let seen = self.columns[0].1;
        let stages = legend("stage", shares(seen).map(|(stage, _)| stage));
        let title = html(self.title);
        [
            HEAD.to_owned(),
            format!(
                "<title>kv-bench: {title}</title>\n<style>\n{}</style>",
                include_str!("page.css")
            ),
            format!(
                "<main>\n<p class=shape>{}</p>\n<h1>{}</h1>",
                html(&self.shape),
                html(self.heading)
            ),
            self.findings(whole(seen)),
            self.notes.iter().map(|note| format!("<p class=note>{}</p>", html(note))).collect(),
            figure(
                &format!("Where {} goes", whole(seen)),
                &(charts::stacked_waits(self.columns) + &stages),
            ),
            self.figures.clone(),
            format!(
                "<div class=two>{}</div>\n</main>\n</html>\n",
                String::from_iter(self.tables.iter().map(table))
            ),
        ]
        .join("\n")
    }

    fn findings(&self, whole: &str) -> String {
        if self.findings.is_empty() {
            return format!("<section class=healthy>{NO_FINDINGS}</section>");
        }
        let sections = self.findings.iter().map(
            |Finding { cause, share, layout, evidence, advice, .. }| {
                let (share, evidence, advice) = (percent(*share), html(evidence), html(advice));
                format!(
                    "<section><h2>{cause} <small>{share} of {whole} in {layout}</small></h2>\
                 <p>{evidence}</p><p><b>Advice.</b> {advice}</p></section>"
                )
            },
        );
        sections.collect()
    }
}

pub(super) fn shard_map((layout, seen): Column<'_>) -> String {
    let key = "<p class=legend>Darker shards get more key uses; outlined ones take 2% or more of the time.</p>";
    figure(&format!("The 256 shards in {layout}"), &(charts::heat_map(&seen.contention) + key))
}

pub(super) fn figure(caption: &str, body: &str) -> String {
    format!("<figure><figcaption>{caption}</figcaption>{body}</figure>")
}

pub(super) fn legend<'a>(class: &str, names: impl Iterator<Item = &'a str>) -> String {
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
