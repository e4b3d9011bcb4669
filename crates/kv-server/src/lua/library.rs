//! The functions in Rust that `sandbox.lua` is given, but for those on strings and JSON.

use std::sync::Arc;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaString, Table, Value, Variadic};
use parking_lot::Mutex;

use super::budget::{Budget, Excess};
use super::cache::Script;
use super::values::{Refusal, as_number, error, line, refusal, tagged};
use super::{cjson, strings};

/// What a run has set, and the next starts without.
#[derive(Debug, Default)]
pub struct Run {
    pub is_resp3: bool,
    /// Where an error was raised that nothing has caught.
    pub error_line: Option<usize>,
    /// Set by `math.randomseed`.
    random: Option<fastrand::Rng>,
}

/// Compiles text, and never bytecode. The inner error is the compiler's message.
pub fn compile(
    lua: &Lua,
    budget: &Budget,
    (source, environment): (&[u8], &Table),
) -> mlua::Result<Result<Function, String>> {
    if source.len() > budget.allowance().source_bytes {
        return Err(budget.stop(Excess::Source));
    }
    budget.check()?;
    let chunk = lua.load(source).set_name("@user_script").set_mode(ChunkMode::Text);
    match chunk.set_environment(environment.clone()).into_function() {
        Err(mlua::Error::SyntaxError { message, .. }) => Ok(Err(message)),
        compiled => compiled.map(Ok),
    }
}

pub fn host(lua: &Lua, budget: &Budget, run: &Arc<Mutex<Run>>) -> mlua::Result<Table> {
    let [of_load, of_caught, of_check] = std::array::from_fn(|_| budget.clone());
    let [of_locate, of_random, of_seed] = std::array::from_fn(|_| run.clone());
    let load = move |lua: &Lua, (text, environment): (LuaString, Table)| {
        let compiled = compile(lua, &of_load, (&text.as_bytes(), &environment))?;
        Ok((compiled.clone().ok(), compiled.err()))
    };
    let locate = move |lua: &Lua, ()| {
        of_locate.lock().error_line = line(lua);
        Ok(())
    };
    let seed = move |_: &Lua, seed: f64| {
        of_seed.lock().random = Some(fastrand::Rng::with_seed(seed.to_bits()));
        Ok(())
    };
    let host = lua.create_table_from([
        ("load", lua.create_function(load)?),
        ("check", lua.create_function(move |_, ()| of_check.check())?),
        ("locate", lua.create_function(locate)?),
        ("caught", lua.create_function(move |lua, problem| caught(lua, &of_caught, problem))?),
        ("random", lua.create_function(move |lua, ends| random(lua, &of_random, ends))?),
        ("randomseed", lua.create_function(seed)?),
    ])?;
    host.set("redis", redis(lua, run.clone())?)?;
    host.set("cjson", cjson::library(lua, budget)?)?;
    host.set("string", strings::library(lua, budget)?).map(|()| host)
}

/// What a script may see of an error. If the error stops it, this fails instead.
fn caught(lua: &Lua, budget: &Budget, problem: Value) -> mlua::Result<Value> {
    budget.check()?;
    let cause = match &problem {
        Value::String(text) if *text == "not enough memory" => {
            return Err(budget.stop(Excess::Memory));
        }
        Value::Error(error) => innermost(error),
        _ => return Ok(problem),
    };
    let text = match cause {
        _ if let Some(Refusal(text)) = cause.downcast_ref() => return tagged(lua, "err", &**text),
        mlua::Error::MemoryError(_) => return Err(budget.stop(Excess::Memory)),
        mlua::Error::RuntimeError(text) => {
            text.split("\nstack traceback:").next().unwrap_or_default()
        }
        other => &other.to_string(),
    };
    lua.create_string(text).map(Value::String)
}

fn innermost(error: &mlua::Error) -> &mlua::Error {
    match error {
        mlua::Error::CallbackError { cause, .. } => innermost(cause),
        mlua::Error::BadArgument { cause, .. }
            if matches!(**cause, mlua::Error::MemoryError(_)) =>
        {
            cause
        }
        _ => error,
    }
}

fn random(lua: &Lua, run: &Mutex<Run>, ends: (Option<f64>, Option<f64>)) -> mlua::Result<f64> {
    let share = run.lock().random.as_mut().map_or_else(fastrand::f64, fastrand::Rng::f64);
    let (least, most) = match ends {
        (None, _) => return Ok(share),
        (Some(most), None) => (1.0, most.trunc()),
        (Some(least), Some(most)) => (least.trunc(), most.trunc()),
    };
    if least > most {
        return Err(error(lua, "bad argument to 'random' (interval is empty)"));
    }
    Ok((share * (most - least + 1.0)).floor() + least)
}

/// The table `redis`, without `call` and `pcall`.
fn redis(lua: &Lua, run: Arc<Mutex<Run>>) -> mlua::Result<Table> {
    let sha1hex = |lua: &Lua, texts: Variadic<LuaString>| match &texts[..] {
        [text] => lua.create_string(Script::sha_of(&text.as_bytes())),
        _ => Err(refusal("ERR wrong number of arguments")),
    };
    let setresp = move |_: &Lua, version: Value| match as_number(&version) {
        Some(version @ (2.0 | 3.0)) => {
            run.lock().is_resp3 = version == 3.0;
            Ok(())
        }
        _ => Err(refusal("ERR RESP version must be 2 or 3.")),
    };
    let redis = lua.create_table_from([
        ("error_reply", lua.create_function(|lua, texts| reply(lua, "err", &texts))?),
        ("status_reply", lua.create_function(|lua, texts| reply(lua, "ok", &texts))?),
        ("sha1hex", lua.create_function(sha1hex)?),
        ("setresp", lua.create_function(setresp)?),
        ("replicate_commands", lua.create_function(|_, ()| Ok(true))?),
        // One tenant must not be able to fill the server's log.
        ("log", lua.create_function(|_, ()| Ok(()))?),
    ])?;
    let levels = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"];
    levels.into_iter().zip(0..).try_for_each(|(name, level)| redis.set(name, level)).map(|()| redis)
}

fn reply(lua: &Lua, tag: &str, texts: &Variadic<Value>) -> mlua::Result<Value> {
    let [Value::String(text)] = &texts[..] else {
        return tagged(lua, "err", "ERR wrong number or type of arguments");
    };
    if tag == "ok" {
        return tagged(lua, tag, text);
    }
    let text = text.as_bytes();
    let text = text.strip_prefix(b"-").unwrap_or(&text);
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    tagged(lua, tag, lua.create_string([code, text].concat())?)
}
