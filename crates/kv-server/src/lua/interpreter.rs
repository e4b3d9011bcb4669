//! One Lua state, and the pool of those that are idle.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use lru::LruCache;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, Value, VmState};
use parking_lot::Mutex;

use super::budget::{Allowance, Budget, Excess, Steps};
use super::cache::{Script, Sha};
use super::library::{self, Run};
use super::values::{ReplyWriter, as_number, number_text, refusal, to_lua};
use crate::resp::{Args, OwnedArgs, Replies};

/// One instruction can copy or compare all of a script's memory, so the clock is read often.
const HOOK_INSTRUCTIONS: u32 = 24;
const IDLE_INTERPRETERS: NonZero<usize> = NonZero::new(256).unwrap();
/// One that holds more than this after a run is not kept.
const IDLE_BYTES: usize = 1 << 20;
const ERROR_BYTES: usize = 4 << 10;

/// What a command has made of a script's call.
pub enum Reply {
    /// It has written its reply.
    Written,
    Refused(String),
    /// The script must stop.
    Stop,
}

/// Runs the commands that a script calls.
pub type Host<'a> = &'a mut dyn FnMut(Args<'_>, &mut Replies) -> Reply;

pub struct Interpreter {
    lua: Lua,
    budget: Budget,
    run: Arc<Mutex<Run>>,
    environment: Table,
    runner: Function,
    compiled: HashMap<Sha, Function>,
    /// The request and the reply of a script's call.
    buffers: (OwnedArgs, Replies),
}

impl Interpreter {
    pub fn new() -> mlua::Result<Interpreter> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::new())?;
        let (budget, run) = (Budget::new(), Arc::default());
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name("=sandbox");
        let (environment, runner) = sandbox.call(library::host(&lua, &budget, &run)?)?;
        let (triggers, watched) = (HookTriggers::new(), budget.clone());
        lua.set_global_hook(triggers.every_nth_instruction(HOOK_INSTRUCTIONS), move |_, _| {
            watched.check().map(|()| VmState::Continue)
        })?;
        let (compiled, buffers) = Default::default();
        Ok(Interpreter { lua, budget, run, environment, runner, compiled, buffers })
    }

    /// Begins the time and the memory of a run that has arguments of this size.
    pub fn start(
        &mut self,
        allowance: Allowance,
        deadline: Instant,
        argument_bytes: usize,
    ) -> Result<(), Excess> {
        self.budget.start(allowance, deadline);
        *self.run.lock() = Run::default();
        // A short string and its place in a table take about eight times its place in a request.
        let limit_bytes = self.lua.used_memory() + allowance.memory_bytes;
        let limit_bytes =
            limit_bytes + argument_bytes + (8 * argument_bytes).min(allowance.memory_bytes);
        self.lua.set_memory_limit(limit_bytes).map(drop).map_err(|_| Excess::Memory)
    }

    /// Whatever fails outside a script's own errors is for lack of memory or of stack.
    fn excess(&self) -> Excess {
        self.budget.stopped_by().unwrap_or(Excess::Memory)
    }

    /// The inner error is the reply to a script that does not compile.
    pub fn compile(&mut self, script: &Script) -> Result<Result<Function, String>, Excess> {
        if let Some(function) = self.compiled.get(&script.sha) {
            return Ok(Ok(function.clone()));
        }
        let compiled =
            library::compile(&self.lua, &self.budget, (&script.source, &self.environment));
        let compiled = compiled.map_err(|_| self.excess())?;
        self.compiled.extend(compiled.clone().map(|function| (script.sha, function)));
        Ok(compiled.map_err(|why| format!("ERR Error compiling script (new function): {why}")))
    }

    /// Runs `function` with the first `key_count` of `words` as its keys, and writes its reply or its error.
    pub fn run<'a>(
        &mut self,
        function: &Function,
        (mut words, key_count): (impl Iterator<Item = &'a [u8]>, usize),
        host: Host<'_>,
        out: &mut Replies,
    ) -> Result<(), Excess> {
        let Interpreter { lua, budget, run, runner, buffers, .. } = self;
        let outcome = lua.scope(|scope| {
            let keys = list(lua, words.by_ref().take(key_count))?;
            let call = scope.create_function_mut(|lua, words| {
                buffers.1.resp3 = run.lock().is_resp3;
                call(lua, budget, words, (&mut *host, &mut *buffers))
            })?;
            runner.call::<(bool, Value)>((function, call, keys, list(lua, words)?))
        });
        let written = outcome.and_then(|(has_returned, value)| {
            let (is_resp3, line) = {
                let run = run.lock();
                (run.is_resp3, run.error_line)
            };
            if !has_returned {
                return write_error(lua, &value, line, out);
            }
            ReplyWriter { start_bytes: out.len(), out, steps: Steps::new(budget), is_resp3 }
                .write(&value, 0)
        });
        match self.budget.stopped_by() {
            None if written.is_ok() => Ok(()),
            _ => Err(self.excess()),
        }
    }
}

fn list<'a>(lua: &Lua, words: impl Iterator<Item = &'a [u8]>) -> mlua::Result<Table> {
    lua.create_sequence_from(words.map(mlua::LuaString::wrap))
}

/// `redis.call`.
fn call(
    lua: &Lua,
    budget: &Budget,
    words: MultiValue,
    (host, (request, reply)): (Host<'_>, &mut (OwnedArgs, Replies)),
) -> mlua::Result<Value> {
    budget.check()?;
    request.clear();
    for word in &words {
        match (word, as_number(word)) {
            (Value::String(text), _) => request.push(&text.as_bytes()),
            (_, Some(number)) => request.push(number_text(number).as_bytes()),
            _ => return Err(refusal("ERR Command arguments must be strings or integers")),
        }
        budget.check_bytes(request.args().size_bytes() / 2)?;
    }
    if words.is_empty() {
        return Err(refusal("ERR Please specify at least one argument for this call"));
    }
    reply.discard_unreleased();
    match host(request.args(), reply) {
        Reply::Written => to_lua(lua, &mut reply.unreleased()),
        Reply::Refused(text) => Err(refusal(text)),
        Reply::Stop => Err(budget.stop(Excess::Host)),
    }
}

fn write_error(
    lua: &Lua,
    problem: &Value,
    line: Option<usize>,
    out: &mut Replies,
) -> mlua::Result<()> {
    let (code, text) = match problem {
        Value::Table(table) => match table.raw_get("err")? {
            Value::String(text) => ("", text),
            _ => ("ERR ", lua.create_string("unknown error")?),
        },
        Value::Boolean(is) => ("ERR ", lua.create_string(is.to_string())?),
        _ => {
            let text = lua.coerce_string(problem.clone())?;
            ("ERR ", text.map_or_else(|| lua.create_string(problem.type_name()), Ok)?)
        }
    };
    let text = text.as_bytes();
    let text = String::from_utf8_lossy(&text[..text.len().min(ERROR_BYTES)]);
    let place = line.map(|line| format!(" script: on @user_script:{line}.")).unwrap_or_default();
    out.error(&format!("{code}{text}{place}"));
    Ok(())
}

/// The idle interpreters, each by the id of its tenant's scripts.
pub struct Interpreters(Mutex<LruCache<u64, Box<Interpreter>>>);

impl Default for Interpreters {
    fn default() -> Interpreters {
        Interpreters(Mutex::new(LruCache::new(IDLE_INTERPRETERS)))
    }
}

impl Interpreters {
    pub fn take(&self, id: u64) -> Result<Box<Interpreter>, Excess> {
        let idle = self.0.lock().pop(&id);
        idle.map_or_else(|| Interpreter::new().map(Box::new).map_err(|_| Excess::Memory), Ok)
    }

    pub fn put_back(&self, id: u64, mut interpreter: Box<Interpreter>) {
        if interpreter.lua.used_memory() <= IDLE_BYTES {
            if interpreter.budget.allowance().memory_bytes >= IDLE_BYTES {
                interpreter.buffers = Default::default();
            }
            // The one that makes way for it is closed after the lock has been released.
            let _closed = self.0.lock().push(id, interpreter);
        }
    }
}
