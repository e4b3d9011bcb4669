//! Durations, sizes, layouts and figures, as they are written in flags, files and reports.

use std::time::Duration;

use data_bridge_kv::{Durability, Layout};

use data_bridge_kv::internal::text::excerpt;
pub(crate) use data_bridge_kv::internal::text::{counted, grouped, latency, percent, ratio, size};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_are_read() {
        assert_eq!(parse_duration("500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("5M"), Ok(Duration::from_secs(300)));
        assert!(parse_duration("5").unwrap_err().contains("10s"));
        assert!(parse_duration("9000h").unwrap_err().contains("limit"));
        assert_eq!(parse_size("64MiB"), Ok(64 << 20));
        assert!(parse_size("-1").is_err());
    }
}
