//! Durations, sizes, layouts and figures, as they are written in flags, files and reports.

use std::time::Duration;

use data_bridge_kv::{Durability, Layout};

use super::escape::excerpt;

const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("{} is longer than the limit of 7 days", excerpt(text))),
        Err(_) => {
            Err(format!("\"{}\" is not a duration; write one like 500ms, 10s or 5m", excerpt(text)))
        }
    }
}

pub(crate) fn parse_size(text: &str) -> Result<usize, String> {
    let bytes =
        parse_size::parse_size(text.trim()).ok().and_then(|bytes| usize::try_from(bytes).ok());
    bytes.ok_or_else(|| format!("\"{}\" is not a size; write one like 64MiB", excerpt(text)))
}

pub(crate) fn parse_layout(text: &str) -> Result<Layout, String> {
    let found = [Layout::SingleFile, Layout::FilePerTenant]
        .into_iter()
        .find(|l| layout(*l).eq_ignore_ascii_case(text));
    found.ok_or_else(|| {
        format!("\"{}\" is not a layout; use single-file or file-per-tenant", excerpt(text))
    })
}

pub(crate) fn parse_durability(text: &str) -> Result<Durability, String> {
    let found = [Durability::Sync, Durability::Buffered]
        .into_iter()
        .find(|d| durability(*d).eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("\"{}\" is not a durability; use sync or buffered", excerpt(text)))
}

pub(crate) fn layout(layout: Layout) -> &'static str {
    if layout == Layout::FilePerTenant { "file-per-tenant" } else { "single-file" }
}

pub(crate) fn durability(durability: Durability) -> &'static str {
    if durability == Durability::Buffered { "buffered" } else { "sync" }
}

/// A whole number with its thousands marked: "1,234,567".
pub(crate) fn grouped(figure: f64) -> String {
    indicatif::HumanCount(figure.round() as u64).to_string()
}

/// "1 tenant", "3 tenants".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as f64), if count == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    let (unit, name) = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(unit, _)| bytes >= *unit)
        .unwrap_or((1, "B"));
    let digits = usize::from(!bytes.is_multiple_of(unit));
    format!("{:.digits$}{name}", bytes as f64 / unit as f64)
}

pub(crate) fn latency(micros: f64) -> String {
    let (figure, unit) = match micros {
        ..1.0 => return format!("{:.0} ns", micros * 1e3),
        ..1e3 => (micros, "µs"),
        ..1e6 => (micros / 1e3, "ms"),
        _ => (micros / 1e6, "s"),
    };
    let digits = usize::from(figure < 100.0);
    format!("{figure:.digits$} {unit}")
}

pub(crate) fn percent(share: f64) -> String {
    let digits = usize::from(share > 0.0 && share < 0.0995);
    format!("{:.digits$}%", share * 100.0)
}

/// `part / whole`, or 0 when there is no whole.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_read_and_print() {
        assert_eq!(parse_duration("500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("5M"), Ok(Duration::from_secs(300)));
        assert!(parse_duration("5").unwrap_err().contains("10s"));
        assert!(parse_duration("9000h").unwrap_err().contains("limit"));
        assert_eq!(parse_size("64MiB"), Ok(64 << 20));
        assert!(parse_size("-1").is_err());
        assert_eq!([size(64 << 20), size(1536), size(0)], ["64MiB", "1.5KiB", "0B"]);
        assert_eq!(
            [latency(0.25), latency(12.34), latency(250e3)],
            ["250 ns", "12.3 µs", "250 ms"]
        );
        assert_eq!([percent(0.0), percent(0.034), percent(0.5)], ["0%", "3.4%", "50%"]);
    }
}
