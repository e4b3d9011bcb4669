//! A bar for each workload: our throughput over the best peer's, on a logarithmic axis.

use super::{
    Measured,
    targets::{IN_MEMORY, ON_DISK, STEADY},
};

const ROW_HEIGHT: usize = 22;
const TOP: usize = 58;

/// The axis runs from an eighth to 16 times.
fn x_of(ratio: f64) -> f64 {
    230.0 + (ratio.log2().clamp(-3.0, 4.0) + 3.0) * 62.0
}

pub fn draw(measured: &Measured) -> String {
    let bars: Vec<_> = STEADY
        .iter()
        .map(|(target, _)| target)
        .chain(ON_DISK)
        .chain(IN_MEMORY)
        .filter(|target| measured.has_every_peer(target))
        .filter_map(|row| Some((row, measured.ratio(row)?)))
        .collect();
    let bottom = TOP + bars.len() * ROW_HEIGHT;
    let height = bottom + 30;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" width="860" height="{height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="12" y="22" font-size="15" font-weight="bold">data-bridge-kv's throughput as a ratio to a peer's</text>"#.to_owned(),
        r##"<text x="12" y="41" fill="#555">The peer is the fastest of those the workload is held against. A black mark is the target.</text>"##.to_owned(),
    ];
    for ratio in [0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, colour) = (x_of(ratio), if ratio == 1.0 { "#555" } else { "#ddd" });
        parts.push(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>"#));
        parts.push(format!(
            r#"<text x="{x}" y="{}" text-anchor="middle">{ratio}×</text>"#,
            bottom + 17
        ));
    }
    for (place, (&(case, _, target), (ratio, peer))) in bars.into_iter().enumerate() {
        let top = TOP + place * ROW_HEIGHT;
        let (bar, baseline) = (top + 4, top + 15);
        let (left, width) = (x_of(ratio.min(1.0)), (x_of(ratio) - x_of(1.0)).abs());
        let colour = if ratio >= 1.0 { "#2b7bba" } else { "#d9822b" };
        parts.extend([
            format!(r#"<text x="220" y="{baseline}" text-anchor="end">{case}</text>"#),
            format!(
                r#"<rect x="{left:.1}" y="{bar}" width="{width:.1}" height="14" fill="{colour}"/>"#
            ),
            format!(
                r#"<path d="M{:.1} {}v18" stroke="black" stroke-width="2"/>"#,
                x_of(target),
                top + 2
            ),
            format!(r#"<text x="676" y="{baseline}">{ratio:.2} × {}</text>"#, peer.title()),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}
