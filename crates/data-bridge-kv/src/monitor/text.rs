//! Internal: figures and users' keys, as findings and both commands write them.

/// `bytes` as text, with control characters, direction overrides and invalid UTF-8 escaped.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_ascii_control() {
                text.push_str(&format!("\\x{:02x}", c as u32));
            } else if c.is_control()
                || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            {
                text.extend(c.escape_unicode());
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// The start of `text`, short enough for a message or a table's cell.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    const CHARS: usize = 48;
    let bytes = text.as_ref();
    let text = printable(&bytes[..bytes.len().min(CHARS * 5)]);
    match text.char_indices().nth(CHARS) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

/// A whole number with its thousands marked: "1,234,567".
pub fn grouped(figure: f64) -> String {
    match figure.round() as u64 {
        number @ ..1000 => number.to_string(),
        number => format!("{},{:03}", grouped((number / 1000) as f64), number % 1000),
    }
}

/// "1 tenant", "3 tenants".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as f64), if count == 1 { "" } else { "s" })
}

/// "64MiB", "1.5KiB".
pub fn size(bytes: u64) -> String {
    let (unit, name) = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(unit, _)| bytes >= *unit)
        .unwrap_or((1, "B"));
    let digits = usize::from(!bytes.is_multiple_of(unit));
    format!("{:.digits$}{name}", bytes as f64 / unit as f64)
}

/// "250 ns", "12.3 µs".
pub fn latency(micros: f64) -> String {
    let (figure, unit) = match micros {
        ..1.0 => return format!("{:.0} ns", micros * 1e3),
        ..1e3 => (micros, "µs"),
        ..1e6 => (micros / 1e3, "ms"),
        _ => (micros / 1e6, "s"),
    };
    let digits = usize::from(figure < 100.0);
    format!("{figure:.digits$} {unit}")
}

/// "3.4%", "50%".
pub fn percent(share: f64) -> String {
    let digits = usize::from(share > 0.0 && share < 0.0995);
    format!("{:.digits$}%", share * 100.0)
}

/// `part / whole`, or 0 when there is no whole.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        assert_eq!(printable(b"a\x1b[2J\xff\n\xe6\x97\xa5"), "a\\x1b[2J\\xff\\x0a日");
        assert_eq!(printable("\u{9b}\u{202e}".as_bytes()), "\\u{9b}\\u{202e}");
        assert_eq!(excerpt("日".repeat(500)), format!("{}…", "日".repeat(48)));
    }

    #[test]
    fn figures_are_short() {
        assert_eq!([grouped(999.4), grouped(1_002_030.0)], ["999", "1,002,030"]);
        assert_eq!([size(64 << 20), size(1536), size(0)], ["64MiB", "1.5KiB", "0B"]);
        assert_eq!(
            [latency(0.25), latency(12.34), latency(250e3)],
            ["250 ns", "12.3 µs", "250 ms"]
        );
        assert_eq!([percent(0.0), percent(0.034), percent(0.5)], ["0%", "3.4%", "50%"]);
    }
}
