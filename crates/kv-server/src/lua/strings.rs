//! `string.find`, `match`, `gmatch` and `gsub`, on a matcher that can be stopped.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};

use super::budget::{Budget, Steps};
use super::patterns::{Capture, Fault, Matcher};
use super::values::error;

/// A replacement function may call `gsub` again, and each level takes much of the thread's stack.
const MOST_NESTED: u32 = 16;

type Search = (LuaString, LuaString, Option<f64>, bool);
type Substitution = (LuaString, LuaString, Value, Option<f64>);

pub fn library(lua: &Lua, budget: &Budget) -> mlua::Result<Table> {
    let [of_find, of_match, of_gmatch, of_gsub] = std::array::from_fn(|_| budget.clone());
    let depth = AtomicU32::new(0);
    let nested_gsub = move |lua: &Lua, args| {
        let is_too_deep = depth.fetch_add(1, Relaxed) >= MOST_NESTED;
        let outcome =
            if is_too_deep { Err(error(lua, "stack overflow")) } else { gsub(lua, &of_gsub, args) };
        depth.fetch_sub(1, Relaxed);
        outcome
    };
    lua.create_table_from([
        ("find", lua.create_function(move |lua, args| find(lua, &of_find, args, true))?),
        ("match", lua.create_function(move |lua, args| find(lua, &of_match, args, false))?),
        ("gmatch", gmatch(lua, of_gmatch)?),
        ("gsub", lua.create_function(nested_gsub)?),
    ])
}

/// A search within one call, whose faults become Lua's errors.
struct Searching<'a> {
    lua: &'a Lua,
    matcher: Matcher<'a>,
}

impl<'a> Searching<'a> {
    fn new(lua: &'a Lua, budget: &'a Budget, text: &'a [u8]) -> Searching<'a> {
        Searching {
            lua,
            matcher: Matcher { text, captures: Vec::new(), steps: Steps::new(budget) },
        }
    }

    fn next(
        &mut self,
        start: usize,
        pattern: &[u8],
        is_anchored: bool,
    ) -> mlua::Result<Option<Range<usize>>> {
        self.matcher.find(start, pattern, is_anchored).map_err(|fault| match fault {
            Fault::Pattern(why) => error(self.lua, why),
            Fault::Stopped(error) => error,
        })
    }

    /// Where a pattern has no captures, the first is the `whole` match.
    fn capture(&self, nth: usize, whole: &Range<usize>) -> mlua::Result<Value> {
        let text = |range: &Range<usize>| self.lua.create_string(&self.matcher.text[range.clone()]);
        match self.matcher.captures.get(nth) {
            Some(Capture::Text(range)) => text(range).map(Value::String),
            Some(Capture::Position(at)) => Ok(Value::Number(*at as f64 + 1.0)),
            Some(Capture::From(_)) => Err(error(self.lua, "unfinished capture")),
            None if nth == 0 => text(whole).map(Value::String),
            None => Err(error(self.lua, "invalid capture index")),
        }
    }

    fn captures(&self, whole: &Range<usize>, least: usize) -> mlua::Result<MultiValue> {
        (0..self.matcher.captures.len().max(least)).map(|nth| self.capture(nth, whole)).collect()
    }
}

/// As in Lua 5.1, a pattern ends at its first NUL.
fn up_to_nul(pattern: &[u8]) -> &[u8] {
    memchr::memchr(0, pattern).map_or(pattern, |end| &pattern[..end])
}

fn without_anchor(pattern: &[u8]) -> (&[u8], bool) {
    up_to_nul(pattern).strip_prefix(b"^").map_or((up_to_nul(pattern), false), |rest| (rest, true))
}

fn find(lua: &Lua, budget: &Budget, args: Search, gives_place: bool) -> mlua::Result<MultiValue> {
    let (text, pattern, start) =
        (args.0.as_bytes(), args.1.as_bytes(), args.2.unwrap_or(1.0).trunc());
    let start = (if start < 0.0 { start + text.len() as f64 } else { start - 1.0 } as usize)
        .min(text.len());
    let mut search = Searching::new(lua, budget, &text);
    let is_plain =
        || args.3 || !up_to_nul(&pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let found = if gives_place && is_plain() {
        memchr::memmem::find(&text[start..], &pattern)
            .map(|at| start + at..start + at + pattern.len())
    } else {
        let (pattern, is_anchored) = without_anchor(&pattern);
        search.next(start, pattern, is_anchored)?
    };
    match found {
        Some(whole) if gives_place => {
            (whole.start + 1, whole.end, search.captures(&whole, 0)?).into_lua_multi(lua)
        }
        Some(whole) => search.captures(&whole, 1),
        None => Value::Nil.into_lua_multi(lua),
    }
}

/// Its state is in a closure of Lua's, where it counts as the script's memory.
fn gmatch(lua: &Lua, budget: Budget) -> mlua::Result<Function> {
    let step = move |lua: &Lua, (text, pattern, start): (LuaString, LuaString, usize)| {
        let text = text.as_bytes();
        let mut search = Searching::new(lua, &budget, &text);
        match search.next(start, up_to_nul(&pattern.as_bytes()), false)? {
            Some(whole) => Ok((whole.end.max(whole.start + 1), search.captures(&whole, 1)?)),
            None => Ok((text.len() + 1, MultiValue::new())),
        }
    };
    let source = "local step = ...
        return function(text, pattern)
            local start = 0
            local function advance(to, ...) start = to return ... end
            return function() return advance(step(text, pattern, start)) end
        end";
    lua.load(source).set_name("=gmatch").call(lua.create_function(step)?)
}

fn gsub(lua: &Lua, budget: &Budget, args: Substitution) -> mlua::Result<(LuaString, u32)> {
    let (text, pattern, most) = (args.0.as_bytes(), args.1.as_bytes(), args.3.unwrap_or(f64::MAX));
    let replacement = match args.2 {
        kept @ (Value::Function(_) | Value::Table(_)) => kept,
        other => Value::String(lua.coerce_string(other)?.ok_or_else(|| {
            error(lua, "bad argument #3 to 'gsub' (string/function/table expected)")
        })?),
    };
    let ((pattern, is_anchored), mut search) =
        (without_anchor(&pattern), Searching::new(lua, budget, &text));
    // The result is built in Lua's memory, as a replacement function may call this again.
    let mut out = Output { lua, budget, parts: None, bytes: Vec::new(), total_bytes: 0 };
    let (mut copied, mut start, mut count) = (0, 0, 0);
    while f64::from(count) < most.trunc()
        && !(is_anchored && count > 0)
        && let Some(whole) = search.next(start, pattern, is_anchored)?
    {
        out.push(&text[copied..whole.start])?;
        replace(&mut search, &whole, &replacement, &mut out)?;
        (copied, start, count) = (whole.end, whole.end.max(whole.start + 1), count + 1);
    }
    out.push(&text[copied..])?;
    Ok((out.finish()?, count))
}

struct Output<'a> {
    lua: &'a Lua,
    budget: &'a Budget,
    parts: Option<Table>,
    bytes: Vec<u8>,
    total_bytes: usize,
}

impl Output<'_> {
    fn push(&mut self, bytes: &[u8]) -> mlua::Result<()> {
        self.total_bytes += bytes.len();
        self.budget.check_bytes(self.total_bytes)?;
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 16 << 10 {
            let parts = self.parts.take().map_or_else(|| self.lua.create_table(), Ok)?;
            self.parts
                .insert(parts)
                .raw_push(self.lua.create_string(std::mem::take(&mut self.bytes))?)?;
        }
        Ok(())
    }

    fn finish(self) -> mlua::Result<LuaString> {
        let mut whole = Vec::with_capacity(self.total_bytes);
        for part in self.parts.iter().flat_map(Table::sequence_values::<LuaString>) {
            whole.extend_from_slice(&part?.as_bytes());
        }
        whole.extend(self.bytes);
        self.lua.create_string(whole)
    }
}

fn replace(
    search: &mut Searching<'_>,
    whole: &Range<usize>,
    with: &Value,
    out: &mut Output<'_>,
) -> mlua::Result<()> {
    let (lua, matched) = (search.lua, &search.matcher.text[whole.clone()]);
    let push = |out: &mut Output<'_>, value: Value| {
        let kind = value.type_name();
        let invalid = || error(lua, format_args!("invalid replacement value (a {kind})"));
        out.push(&lua.coerce_string(value)?.ok_or_else(invalid)?.as_bytes())
    };
    search.matcher.steps.take(64)?;
    let value = match with {
        Value::Function(function) => function.call(search.captures(whole, 1)?)?,
        Value::Table(table) => table.get(search.capture(0, whole)?)?,
        _ => {
            let template = with.as_string().map(LuaString::as_bytes);
            let mut rest = template.as_deref().unwrap_or_default();
            while let Some(at) = memchr::memchr(b'%', rest) {
                search.matcher.steps.take(64)?;
                out.push(&rest[..at])?;
                match rest.get(at + 1).copied().unwrap_or(0) {
                    b'0' => out.push(matched),
                    digit @ b'1'..=b'9' => {
                        push(out, search.capture(usize::from(digit - b'1'), whole)?)
                    }
                    other => out.push(&[other]),
                }?;
                rest = rest.get(at + 2..).unwrap_or_default();
            }
            return out.push(rest);
        }
    };
    if matches!(value, Value::Nil | Value::Boolean(false)) {
        out.push(matched)
    } else {
        push(out, value)
    }
}
