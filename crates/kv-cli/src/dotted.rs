//! Finds the fields that a plain path cannot name, so that a message can say what does.

use data_bridge_kv::internal::import::path_through;
use serde_json::Value;

/// A larger document is not looked at, as its tree would take many times its size.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 1000;
/// No longer path can be queried.
const MAX_PATH_BYTES: usize = 1024;

#[derive(PartialEq)]
pub struct Field {
    /// Its names with dots between them, which as a path means something else.
    pub joined: String,
    pub path: String,
}

impl Field {
    pub fn advice(&self) -> String {
        format!("the path to the field {:?} is {}", self.joined, self.path)
    }
}

/// The fields of the document `json` that a plain path cannot name.
pub fn fields_in(json: &str) -> Vec<Field> {
    let mut fields = Vec::new();
    if json.len() <= MAX_DOCUMENT_BYTES
        && let Ok(document) = serde_json::from_str(json)
    {
        collect(&document, &mut Vec::new(), &mut fields);
    }
    fields
}

fn collect<'a>(value: &'a Value, names: &mut Vec<&'a str>, fields: &mut Vec<Field>) {
    match value {
        Value::Array(elements) => elements.iter().for_each(|it| collect(it, names, fields)),
        Value::Object(members) => {
            for (name, member) in members {
                names.push(name);
                let path_bytes: usize = names.iter().map(|name| name.len()).sum();
                if fields.len() < MAX_FIELDS && path_bytes <= MAX_PATH_BYTES {
                    let field = Field { joined: names.join("."), path: path_through(names) };
                    if field.joined != field.path && !fields.contains(&field) {
                        fields.push(field);
                    }
                    collect(member, names, fields);
                }
                names.pop();
            }
        }
        _ => {}
    }
}
