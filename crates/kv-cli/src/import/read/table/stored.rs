//! The types that a collection already holds in the fields that a table is about to fill.

use std::collections::HashMap;

use anyhow::Result;
use data_bridge_kv::{Collection, Document};
use serde_json::value::RawValue;

/// Only so much is read from each end of the collection, so a small import stays quick.
const SAMPLE_DOCUMENTS: usize = 500;
const SAMPLE_BYTES: usize = 4 << 20;

/// What has been seen in one field.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub text: bool,
    pub numbers: bool,
    /// Some of the numbers have a decimal point.
    pub fractions: bool,
}

/// What `collection` holds under each of `names`.
pub fn sample(collection: Option<&Collection>, names: &[String]) -> Result<Vec<Stored>> {
    let mut stored: HashMap<&str, Stored> =
        names.iter().map(|name| (&**name, Stored::default())).collect();
    if let Some(collection) = collection {
        look_through(collection.prefix(""), &mut stored)?;
        look_through(collection.prefix("").rev(), &mut stored)?;
    }
    Ok(names.iter().map(|name| stored[&**name]).collect())
}

fn look_through(
    documents: impl Iterator<Item = data_bridge_kv::Result<Document>>,
    stored: &mut HashMap<&str, Stored>,
) -> Result<()> {
    let mut bytes = 0;
    for document in documents.take(SAMPLE_DOCUMENTS) {
        let document = document?;
        // A document that is not an object has no fields.
        let fields: HashMap<String, &RawValue> = document.parse().unwrap_or_default();
        for (name, value) in fields {
            let Some(seen) = stored.get_mut(&*name) else { continue };
            match value.get().as_bytes() {
                // An empty cell says nothing about its column.
                b"\"\"" => {}
                [b'"', ..] => seen.text = true,
                number @ [b'-' | b'0'..=b'9', ..] => {
                    seen.numbers = true;
                    seen.fractions |= number.contains(&b'.');
                }
                _ => {}
            }
        }
        bytes += document.json().len();
        if bytes > SAMPLE_BYTES {
            break;
        }
    }
    Ok(())
}
