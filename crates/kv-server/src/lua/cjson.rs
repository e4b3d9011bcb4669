//! `cjson.encode`, `cjson.decode` and `cjson.null`, with the defaults of Redis's.

use std::cell::Cell;
use std::fmt;

use mlua::{Lua, LuaString, Table, Value};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::budget::{Budget, Steps};
use super::values::{MOST_DEPTH, as_number, error};

/// An array may have gaps if it is no longer than this, or if they are at most half of it.
const SHORT_ARRAY: f64 = 10.0;

pub fn library(lua: &Lua, budget: &Budget) -> mlua::Result<Table> {
    let (library, of_encode, of_decode) = (lua.create_table()?, budget.clone(), budget.clone());
    let encode = move |lua: &Lua, value: Value| {
        let mut encoder = Encoder { lua, steps: Steps::new(&of_encode), out: Vec::new() };
        encoder.value(&value, 0).and_then(|()| lua.create_string(encoder.out))
    };
    let decode = move |lua: &Lua, text: LuaString| {
        let (text, failure) = (text.as_bytes(), Cell::new(None));
        let mut parser = serde_json::Deserializer::from_slice(&text);
        let value = Decoder { lua, budget: &of_decode, failure: &failure }.deserialize(&mut parser);
        let value = value.and_then(|value| parser.end().map(|()| value));
        value.map_err(|why| {
            failure.take().unwrap_or_else(|| error(lua, format!("invalid JSON: {why}")))
        })
    };
    library.set("encode", lua.create_function(encode)?)?;
    library.set("decode", lua.create_function(decode)?)?;
    library.set("null", Value::NULL).map(|()| library)
}

struct Encoder<'a> {
    lua: &'a Lua,
    steps: Steps<'a>,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn refuse<T>(&self, what: &str, why: &str) -> mlua::Result<T> {
        Err(error(self.lua, format!("Cannot serialise {what}: {why}")))
    }

    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        match value {
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            Value::Boolean(is) => self.out.extend(is.to_string().bytes()),
            Value::Number(_) | Value::Integer(_) => {
                let digits = self.digits(value)?;
                self.out.extend_from_slice(&digits.as_bytes());
            }
            Value::String(text) => self.string(text)?,
            Value::Table(_) if depth >= MOST_DEPTH => {
                return self.refuse("table", "excessive nesting");
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => return self.refuse(value.type_name(), "type not supported"),
        }
        self.steps.take(64).and_then(|()| self.steps.budget.check_bytes(self.out.len()))
    }

    /// Lua's own `%.14g`.
    fn digits(&self, number: &Value) -> mlua::Result<LuaString> {
        let finite = as_number(number).filter(|number| number.is_finite()).map(Value::Number);
        let digits = finite.map(|number| self.lua.coerce_string(number)).transpose()?.flatten();
        digits.map_or_else(|| self.refuse("number", "must not be NaN or Inf"), Ok)
    }

    fn string(&mut self, text: &LuaString) -> mlua::Result<()> {
        self.out.push(b'"');
        for part in text.as_bytes().chunks(1024) {
            for byte in part {
                match b"\"\\/\x08\x0c\n\r\t".iter().position(|special| special == byte) {
                    Some(nth) => self.out.extend([b'\\', b"\"\\/bfnrt"[nth]]),
                    None if byte.is_ascii_control() => {
                        self.out.extend(format!("\\u{byte:04x}").bytes())
                    }
                    None => self.out.push(*byte),
                }
            }
            self.steps
                .take(part.len())
                .and_then(|()| self.steps.budget.check_bytes(self.out.len()))?;
        }
        self.out.push(b'"');
        Ok(())
    }

    /// Its length, if it has keys and they are all places in an array.
    fn array_length(&mut self, table: &Table) -> mlua::Result<Option<usize>> {
        let (mut last, mut count) = (0.0_f64, 0.0);
        for pair in table.pairs::<Value, Value>() {
            self.steps.take(64)?;
            match as_number(&pair?.0).filter(|key| *key >= 1.0 && key.fract() == 0.0) {
                Some(key) => (last, count) = (last.max(key), count + 1.0),
                None => return Ok(None),
            }
        }
        if last > SHORT_ARRAY.max(2.0 * count) {
            return self.refuse("table", "excessively sparse array");
        }
        Ok(Some(last as usize).filter(|length| *length > 0))
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let length = self.array_length(table)?;
        let [open, close] = if length.is_some() { *b"[]" } else { *b"{}" };
        self.out.push(open);
        for nth in 1..=length.unwrap_or(0) {
            self.value(&table.raw_get(nth)?, depth)?;
            self.out.push(b',');
        }
        for pair in table.pairs::<Value, Value>().take_while(|_| length.is_none()) {
            let (key, value) = pair?;
            match &key {
                Value::String(text) => self.string(text),
                Value::Number(_) | Value::Integer(_) => self.string(&self.digits(&key)?),
                _ => self.refuse(key.type_name(), "table key must be a number or string"),
            }?;
            self.out.push(b':');
            self.value(&value, depth)?;
            self.out.push(b',');
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(close);
        Ok(())
    }
}

/// Builds Lua's values as it parses, so that they count as the script's memory.
#[derive(Clone, Copy)]
struct Decoder<'a> {
    lua: &'a Lua,
    budget: &'a Budget,
    /// An error of Lua's, which the parser's own would hide.
    failure: &'a Cell<Option<mlua::Error>>,
}

impl Decoder<'_> {
    fn pass<T, E: de::Error>(self, outcome: mlua::Result<T>) -> Result<T, E> {
        self.budget.check().and(outcome).map_err(|error| {
            self.failure.set(Some(error));
            E::custom("stopped")
        })
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, is: bool) -> Result<Value, E> {
        Ok(Value::Boolean(is))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.pass(self.lua.create_string(text)).map(Value::String)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let list = self.pass(self.lua.create_table())?;
        while let Some(item) = items.next_element_seed(self)? {
            self.pass(list.raw_push(item))?;
        }
        Ok(Value::Table(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let map = self.pass(self.lua.create_table())?;
        while let Some((key, value)) = fields.next_entry_seed(self, self)? {
            self.pass(map.raw_set(key, value))?;
        }
        Ok(Value::Table(map))
    }
}
