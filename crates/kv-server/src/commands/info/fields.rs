//! Writes nested statistics as the lines of `INFO`, in the shapes that clients parse.
//!
//! A number is `name:1`, an object is `name:a=1,b_c=2`, and a list has a numbered line for each
//! item, as in `tenant0:…` and `tenant0_family0:…`.

use std::fmt::Write;

use serde_json::Value;

/// Each line's name starts with `prefix`.
pub fn lines(prefix: &str, report: &Value) -> Vec<String> {
    let mut out = Vec::new();
    for (name, value) in members(report) {
        write_lines(format!("{prefix}{name}"), value, &mut out);
    }
    out
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn write_lines(name: String, value: &Value, out: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Array(items) => {
            let one = match name.strip_suffix("ies") {
                Some(stem) => format!("{stem}y"),
                None => name.strip_suffix('s').unwrap_or(&name).to_owned(),
            };
            for (index, item) in items.iter().enumerate() {
                write_lines(format!("{one}{index}"), item, out);
            }
        }
        Value::Object(_) => {
            let mut pairs = Vec::new();
            write_pairs("", value, &mut pairs);
            out.push(format!("{name}:{}", pairs.join(",")));
            for (list, items) in members(value).filter(|(_, member)| member.is_array()) {
                write_lines(format!("{name}_{list}"), items, out);
            }
        }
        scalar => out.push(format!("{name}:{}", word(scalar))),
    }
}

fn write_pairs(prefix: &str, object: &Value, out: &mut Vec<String>) {
    for (name, value) in members(object) {
        match value {
            Value::Null | Value::Array(_) => {}
            Value::Object(_) => write_pairs(&format!("{prefix}{name}_"), value, out),
            scalar => out.push(format!("{prefix}{name}={}", word(scalar))),
        }
    }
}

/// Text is percent-encoded, so that no name or key can pass for a field or a line.
fn word(scalar: &Value) -> String {
    match scalar {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::String(text) => text.bytes().fold(String::new(), |mut word, byte| {
            if byte.is_ascii_graphic() && !b"%,:=".contains(&byte) {
                word.push(byte.into());
            } else {
                // Writing to a string cannot fail.
                let _ = write!(word, "%{byte:02X}");
            }
            word
        }),
        number => number.to_string(),
    }
}
