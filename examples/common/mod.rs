//! Timing and printing, for the examples that measure.

mod timing;

pub use timing::{per_second, scratch};

pub fn header(title: &str, noun: &str, counts: &[usize]) -> String {
    line(
        title,
        counts.iter().map(|count| format!("{count} {noun}{}", if *count == 1 { "" } else { "s" })),
    )
}

/// Each rate, with its ratio to the first.
pub fn row(name: &str, rates: &[f64]) -> String {
    let figure = |rate: f64| {
        if rate < 1e6 { format!("{:.1}K", rate / 1e3) } else { format!("{:.2}M", rate / 1e6) }
    };
    line(name, rates.iter().map(|&rate| format!("{} {:4.1}x", figure(rate), rate / rates[0])))
}

fn line(name: &str, cells: impl Iterator<Item = String>) -> String {
    cells.fold(format!("{name:<20}"), |line, cell| format!("{line}{cell:>15}"))
}
