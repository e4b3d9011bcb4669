//! The page's charts, as inline SVG. They hold no text from a workload, so nothing in them needs escaping.

use data_bridge_kv::internal::evidence::{Contention, Evidence};

use super::waits::{Column, shares};
use crate::diagnose::{LayoutRun, Point};
use crate::text::units::{grouped, latency, percent, size};

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 200.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 24.0;

fn svg(width: f64, height: f64, label: &str, body: &str) -> String {
    format!(r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="{label}">{body}</svg>"#)
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{content}</text>"#)
}

/// A value's height on a chart, from 0 to 1, and its label.
type Mark = (f64, String);

/// A line for each layout, over places from 0 to 1.
fn lines(label: &str, places: &[Mark], ticks: &[Mark], series: &[Vec<Mark>]) -> String {
    let x = |place: f64| LEFT + 10.0 + place * (RIGHT - LEFT - 20.0);
    let y = |height: f64| BOTTOM - height * (BOTTOM - TOP);
    let mut body = String::new();
    for (height, name) in ticks {
        body += &format!(r#"<path class="grid" d="M{LEFT} {:.1}H{RIGHT}"/>"#, y(*height));
        body += &text(LEFT - 6.0, y(*height) + 4.0, "end", name);
    }
    body.extend(places.iter().map(|(place, name)| text(x(*place), HEIGHT - 6.0, "middle", name)));
    for (index, marks) in series.iter().enumerate() {
        let dots = || {
            places
                .iter()
                .zip(marks)
                .map(|((place, _), (height, name))| (x(*place), y(*height), name))
        };
        let points: Vec<String> = dots().map(|(x, y, _)| format!("{x:.1},{y:.1}")).collect();
        body += &format!(r#"<g class="layout{index}"><polyline points="{}"/>"#, points.join(" "));
        body.extend(dots().map(|(x, y, name)| {
            format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5"><title>{name}</title></circle>"#)
        }));
        body += "</g>";
    }
    svg(WIDTH, HEIGHT, label, &body)
}

/// The ticks of an axis that reaches all of these throughputs, and the mark of one on it.
fn rate_axis(rates: impl Iterator<Item = f64>) -> (Vec<Mark>, impl Fn(f64) -> Mark) {
    let fastest = rates.fold(4.0, f64::max);
    let decade = 10_f64.powf((fastest / 4.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * decade)
        .find(|step| step * 4.0 >= fastest)
        .unwrap_or(10.0 * decade);
    let steps = (fastest / step).ceil();
    let ticks: Vec<Mark> =
        (0..=steps as u32).map(f64::from).map(|n| (n / steps, short(n * step))).collect();
    (ticks, move |rate: f64| (rate / (step * steps), format!("{} ops/s", grouped(rate))))
}

pub(super) fn timeline(layouts: &[LayoutRun; 2]) -> String {
    let rates = layouts.each_ref().map(|layout| &layout.run.timeline_ops_per_s);
    let (ticks, mark) = rate_axis(rates.into_iter().flatten().copied());
    let seconds = rates[0].len().max(rates[1].len());
    let place = |second: usize| {
        let is_labelled = second.is_multiple_of(seconds.div_ceil(8));
        let label = if is_labelled { format!("{} s", second + 1) } else { String::new() };
        (if seconds > 1 { second as f64 / (seconds - 1) as f64 } else { 0.5 }, label)
    };
    let series = rates.map(|rates| rates.iter().copied().map(&mark).collect());
    lines("Throughput in each second", &Vec::from_iter((0..seconds).map(place)), &ticks, &series)
}

pub(super) fn budget_curve(seen: &Evidence) -> String {
    if seen.key_reads == 0 {
        return format!("<p>{}</p>", super::waits::NO_CURVE);
    }
    let (points, last) = (&seen.budget_curve, seen.budget_curve.len().max(2) - 1);
    let places = points.iter().enumerate().map(|(index, point)| {
        let own = if point.budget_bytes == seen.vitals.budget_bytes { " (now)" } else { "" };
        (
            index as f64 / last as f64,
            if index % 4 == 0 { size(point.budget_bytes) + own } else { String::new() },
        )
    });
    let marks = points
        .iter()
        .map(|it| (it.hit_rate, format!("{}: {}", size(it.budget_bytes), percent(it.hit_rate))));
    let ticks = [0.0, 0.25, 0.5, 0.75, 1.0].map(|rate| (rate, percent(rate)));
    lines("Hit rate by memory budget", &Vec::from_iter(places), &ticks, &[marks.collect()])
}

pub(super) fn scaling(label: &str, points: &[Point], count: fn(&Point) -> usize) -> String {
    let rates = |point: &Point| [point.single_file_ops_per_s, point.file_per_tenant_ops_per_s];
    let (ticks, mark) = rate_axis(points.iter().flat_map(rates));
    // Counts double, so the axis is logarithmic.
    let log = |point: Option<&Point>| point.map_or(0.0, |point| (count(point) as f64).ln());
    let (first, span) = (log(points.first()), log(points.last()) - log(points.first()));
    let place = |point| if span > 0.0 { (log(Some(point)) - first) / span } else { 0.5 };
    let places: Vec<Mark> =
        points.iter().map(|point| (place(point), count(point).to_string())).collect();
    lines(
        label,
        &places,
        &ticks,
        &[0, 1].map(|index| points.iter().map(|point| mark(rates(point)[index])).collect()),
    )
}

fn short(figure: f64) -> String {
    match figure {
        1e6.. => format!("{}M", figure / 1e6),
        1e3.. => format!("{}K", figure / 1e3),
        _ => figure.to_string(),
    }
}

pub(super) fn percentiles(layouts: &[LayoutRun; 2]) -> String {
    let micros = layouts.each_ref().map(|layout| {
        let all = &layout.run.all;
        [all.p50_us, all.p95_us, all.p99_us, all.p999_us, all.max_us].map(|us| us.max(0.01))
    });
    let logs = || micros.as_flattened().iter().map(|us| us.log10());
    let low = logs().fold(f64::MAX, f64::min).floor();
    let decades = (logs().fold(f64::MIN, f64::max).ceil() - low).max(1.0);
    let tick =
        |n: f64| (n / decades, latency(10_f64.powf(low + n) * 1.000_001).replace(".0 ", " "));
    let ticks: Vec<Mark> = (0..=decades as u32).map(f64::from).map(tick).collect();
    let places: Vec<Mark> = (0..)
        .zip(["p50", "p95", "p99", "p99.9", "max"])
        .map(|(n, name)| (f64::from(n) / 4.0, name.to_owned()))
        .collect();
    let series = micros.map(|micros| {
        micros.iter().map(|us| ((us.log10() - low) / decades, latency(*us))).collect()
    });
    lines("Latency percentiles", &places, &ticks, &series)
}

pub(super) fn stacked_waits(columns: &[Column<'_>]) -> String {
    const BAR: f64 = 560.0;
    let mut body = String::new();
    for (row, (layout, seen)) in (0..).map(f64::from).zip(columns) {
        let (top, mut left) = (4.0 + row * 40.0, 96.0);
        body += &text(left - 8.0, top + 20.0, "end", layout);
        for (index, (stage, share)) in shares(seen).enumerate() {
            let (width, label) = (share * BAR, format!("{stage} {}", percent(share)));
            body += &format!(
                r#"<rect class="stage{index}" x="{left:.1}" y="{top}" width="{width:.1}" height="32"><title>{label}</title></rect>"#
            );
            if width > 7.0 * label.len() as f64 {
                body += &format!(
                    r#"<g class="on-bar">{}</g>"#,
                    text(left + width / 2.0, top + 20.0, "middle", &label)
                );
            }
            left += width;
        }
    }
    svg(660.0, 40.0 * columns.len() as f64, "Share of the time by wait", &body)
}

/// The shards in rows of 32. An even share is pale, and 16 times that is darkest.
pub(super) fn heat_map(contention: &Contention) -> String {
    let cells = contention.shard_uses.iter().zip(&contention.shard_waits).enumerate().map(|(shard, (&uses, &wait))| {
        let heat = 0.04 + 0.96 * (uses * 16.0).min(1.0).powf(0.6);
        let (x, y, outline) = (shard % 32 * 15 + 1, shard / 32 * 15 + 1, if wait >= 0.02 { " awaited" } else { "" });
        let title = format!("shard {shard}: {} of key uses, {} of the time", percent(uses), percent(wait));
        format!(r#"<rect class="shard{outline}" x="{x}" y="{y}" width="13" height="13" fill-opacity="{heat:.2}"><title>{title}</title></rect>"#)
    });
    svg(481.0, 121.0, "Key uses of the 256 shards", &cells.collect::<String>())
}
