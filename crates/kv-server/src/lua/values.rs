//! Lua's values and errors, and how they become replies, as in Redis.

use mlua::{Lua, Table, Value};

use super::budget::Steps;
use crate::resp::Replies;

/// How deep a reply or a JSON text may nest.
pub const MOST_DEPTH: usize = 128;

/// The error of a command, or one that is to look like it. It starts with its code.
#[derive(Debug, derive_more::Display)]
pub struct Refusal(pub String);

impl std::error::Error for Refusal {}

pub fn refusal(text: impl Into<String>) -> mlua::Error {
    mlua::Error::external(Refusal(text.into()))
}

/// The line of the function that is so many calls back, if that is the script's own.
fn line_at(lua: &Lua, level: usize) -> Option<usize> {
    let of_script = |frame: &mlua::debug::Debug| {
        frame.current_line().filter(|_| frame.source().source.as_deref() == Some("@user_script"))
    };
    lua.inspect_stack(level, of_script).flatten()
}

/// The line that the script has got to.
pub fn line(lua: &Lua) -> Option<usize> {
    (0..16).find_map(|level| line_at(lua, level))
}

/// An error as one of Lua's own functions would raise it.
pub fn error(lua: &Lua, text: impl std::fmt::Display) -> mlua::Error {
    let place = line_at(lua, 1).map(|line| format!("user_script:{line}: ")).unwrap_or_default();
    mlua::Error::runtime(format!("{place}{text}"))
}

pub fn tagged(lua: &Lua, tag: &str, value: impl mlua::IntoLua) -> mlua::Result<Value> {
    lua.create_table_from([(tag, value)]).map(Value::Table)
}

/// Writes what a script has returned.
pub struct ReplyWriter<'a> {
    pub out: &'a mut Replies,
    /// How much `out` held before.
    pub start_bytes: usize,
    pub steps: Steps<'a>,
    /// Whether the script has asked for RESP3, which has booleans.
    pub is_resp3: bool,
}

impl ReplyWriter<'_> {
    pub fn write(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        let out = &mut *self.out;
        match value {
            Value::String(text) => out.bulk(text.as_bytes()),
            Value::Integer(number) => out.integer(*number),
            // C's conversion gives this for whatever does not fit.
            Value::Number(number) if number.is_nan() || number.abs() >= i64::MAX as f64 => {
                out.integer(i64::MIN);
            }
            Value::Number(number) => out.integer(*number as i64),
            Value::Boolean(is) if self.is_resp3 && out.resp3 => {
                out.simple(b'#', if *is { b"t" } else { b"f" });
            }
            Value::Boolean(is) if self.is_resp3 || *is => out.integer(u8::from(*is)),
            Value::Table(_) if depth >= MOST_DEPTH => out.error("ERR reached lua stack limit"),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => out.null(),
        }
        // Tables that share their parts can make a reply far larger than the memory that they take.
        self.steps.take(64)?;
        self.steps.budget.check_bytes(self.out.len() - self.start_bytes)
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let field = |name: &str| table.raw_get::<Value>(name);
        if let Value::String(text) = field("err")? {
            self.out.simple(b'-', &text.as_bytes());
        } else if let Value::String(text) = field("ok")? {
            self.out.simple(b'+', &text.as_bytes());
        } else if let Some(number) = as_number(&field("double")?) {
            self.of_resp3(b',', number_text(number).as_bytes());
        } else if let Value::String(digits) = field("big_number")? {
            self.of_resp3(b'(', &digits.as_bytes());
        } else if let Value::Table(verbatim) = field("verbatim_string")? {
            match verbatim.raw_get("string")? {
                Value::String(text) if self.out.resp3 => self.out.text(&text.to_string_lossy()),
                other => self.write(&other, depth)?,
            }
        } else if let Value::Table(map) = field("map")? {
            let pairs = self.count(map.pairs::<Value, Value>())?;
            self.out.map(pairs);
            map.for_each(|key, value| {
                self.write(&key, depth).and_then(|()| self.write(&value, depth))
            })?;
        } else if let Value::Table(set) = field("set")? {
            let members = self.count(set.pairs::<Value, Value>())?;
            self.out.set(members);
            set.for_each(|key, _: Value| self.write(&key, depth))?;
        } else {
            let items = self.count(table.sequence_values::<Value>())?;
            self.out.array(items);
            table.sequence_values().try_for_each(|value| self.write(&value?, depth))?;
        }
        Ok(())
    }

    fn count(&mut self, items: impl Iterator) -> mlua::Result<usize> {
        items.map(|_| self.steps.take(64).map(|()| 1)).sum()
    }

    fn of_resp3(&mut self, marker: u8, text: &[u8]) {
        if self.out.resp3 { self.out.simple(marker, text) } else { self.out.bulk(text) }
    }
}

/// A string is no number here.
pub fn as_number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|number| number as f64))
}

/// The fewest digits that give the number back, with an exponent where Redis has one.
pub fn number_text(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() <= (i64::MAX / 2) as f64 {
        return itoa::Buffer::new().format(number as i64).to_owned();
    }
    let scientific = format!("{number:e}");
    let Some((digits, power)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let (count, power) =
        (digits.matches(char::is_numeric).count() as i32, power.parse().unwrap_or(0));
    let zeros: i32 = power + 1 - count;
    match zeros {
        -6..=7 => number.to_string(),
        ..0 if power.abs() < 4 => number.to_string(),
        _ => format!("{digits}e{power:+}"),
    }
}
