//! The types that a collection already holds in the fields that a table is about to fill.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// What has been seen in one field.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub text: bool,
    pub numbers: bool,
    /// Some of the numbers have a decimal point.
    pub fractions: bool,
}

/// What these documents hold under each of `names`.
pub fn types_in(documents: &[String], names: &[String]) -> Vec<Stored> {
    let mut stored: HashMap<&str, Stored> =
        names.iter().map(|name| (&**name, Stored::default())).collect();
    for document in documents {
        // A document that is not an object has no fields.
        let fields: HashMap<String, &RawValue> = serde_json::from_str(document).unwrap_or_default();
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
    }
    names.iter().map(|name| stored[&**name]).collect()
}
