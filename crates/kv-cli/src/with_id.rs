//! The line of `--with-ids`: `{"id":"ada","document":{...}}`.
//!
//! The id stands beside the document, not in it, since a document may be any JSON value and may use
//! any name for a field of its own.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    id: String,
    #[serde(borrow)]
    document: &'a RawValue,
}

pub fn join(id: &str, document: &str) -> String {
    format!(r#"{{"id":{},"document":{document}}}"#, serde_json::Value::from(id))
}

/// The id, and the document's own text.
pub fn split(json: &str) -> Result<(String, &str)> {
    const EXPECTED: &str = r#"it is not {"id": ..., "document": ...}, as export --with-ids writes"#;
    ensure!(json.starts_with('{'), EXPECTED);
    let line: Line = serde_json::from_str(json).context(EXPECTED)?;
    Ok((line.id, line.document.get()))
}
