//! Adds two JSON numbers.

use super::text::{Json, Type, invalid};
use crate::Result;

/// The sum's text. It is exact for two integers, and otherwise that of two doubles.
pub(super) fn sum(held: Json, added: Json) -> Result<String> {
    if held.kind() != Type::Number {
        return Err(invalid(format!("it holds {held}, which is not a number")));
    }
    let texts = [held, added].map(|number| str::from_utf8(number.bytes()).unwrap_or_default());
    let sum = if texts.iter().any(|text| text.contains(['.', 'e', 'E'])) {
        let sum: f64 = texts.iter().map(|text| text.parse().unwrap_or(f64::NAN)).sum();
        serde_json::Number::from_f64(sum).map(|sum| sum.to_string())
    } else {
        let [held, added] = texts.map(|text| text.parse::<i128>().ok());
        held.zip(added).and_then(|(held, added)| held.checked_add(added)).map(|sum| sum.to_string())
    };
    sum.ok_or_else(|| invalid(format!("the sum of {held} and {added} overflows")))
}
