//! Keeps users' keys and names plain text in a page and in a spreadsheet.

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
        assert_eq!(html("<a href=\"x\">&'"), "&lt;a href=&quot;x&quot;&gt;&amp;&#39;");
        assert_eq!(spreadsheet(" =1+1"), "' =1+1");
        assert_eq!(spreadsheet("a=1"), "a=1");
    }
}
