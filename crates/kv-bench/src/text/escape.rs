//! Keeps users' keys and names plain text on a terminal, in a page and in a spreadsheet.

/// `bytes` as text, with control characters, direction overrides and invalid UTF-8 escaped.
pub(crate) fn printable(bytes: &[u8]) -> String {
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
pub(crate) fn excerpt(text: impl AsRef<[u8]>) -> String {
    const CHARS: usize = 48;
    let bytes = text.as_ref();
    let text = printable(&bytes[..bytes.len().min(CHARS * 5)]);
    match text.char_indices().nth(CHARS) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

pub(crate) fn html(text: &str) -> String {
    let mut escaped = String::new();
    // Writing to a string cannot fail.
    let _ = pulldown_cmark_escape::escape_html(&mut escaped, text);
    escaped
}

/// A leading apostrophe stops a spreadsheet from taking the cell for a formula.
pub(crate) fn spreadsheet(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        assert_eq!(printable(b"a\x1b[2J\xff\n\xe6\x97\xa5"), "a\\x1b[2J\\xff\\x0a日");
        assert_eq!(printable("\u{9b}\u{202e}".as_bytes()), "\\u{9b}\\u{202e}");
        assert_eq!(html("<a href=\"x\">&'"), "&lt;a href=&quot;x&quot;&gt;&amp;&#39;");
        assert_eq!(spreadsheet(" =1+1"), "' =1+1");
        assert_eq!(spreadsheet("a=1"), "a=1");
        assert_eq!(excerpt("日".repeat(500)), format!("{}…", "日".repeat(48)));
    }
}
