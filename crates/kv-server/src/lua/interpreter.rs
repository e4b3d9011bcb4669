//! One Lua state, and the pool of those that are idle.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use lru::LruCache;
use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Table, Value, VmState};
use parking_lot::Mutex;

use super::bridge::{Bridge, Calls, Reply};
use super::budget::{Allowance, Budget, Excess, Steps};
use super::cache::{Script, Sha};
use super::library::{self, Run};
use super::values::ReplyWriter;
use crate::resp::{Args, OwnedArgs, Replies};

/// One instruction can copy or compare all of a script's memory, so the clock is read often.
const HOOK_INSTRUCTIONS: u32 = 24;
const IDLE_INTERPRETERS: NonZero<usize> = NonZero::new(256).unwrap();
/// One that holds more than this after a run is not kept.
const IDLE_BYTES: usize = 1 << 20;
const ERROR_BYTES: usize = 4 << 10;

pub struct Interpreter {
    lua: Lua,
    bridge: Arc<Bridge>,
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
        let (bridge, call) = Bridge::install(&lua)?;
        let (environment, runner) = sandbox.call((library::host(&lua, &budget, &run)?, call))?;
        let (triggers, watched) = (HookTriggers::new(), budget.clone());
        lua.set_global_hook(triggers.every_nth_instruction(HOOK_INSTRUCTIONS), move |_, _| {
            watched.check().map(|()| VmState::Continue)
        })?;
        let (compiled, buffers) = Default::default();
        Ok(Interpreter { lua, bridge, budget, run, environment, runner, compiled, buffers })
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
        words: (impl ExactSizeIterator<Item = &'a [u8]>, usize),
        mut host: impl FnMut(Args<'_>, &mut Replies) -> Reply,
        out: &mut Replies,
    ) -> Result<(), Excess> {
        let Interpreter { lua, bridge, budget, run, runner, buffers: (request, reply), .. } = self;
        let host = &mut |args: Option<Args<'_>>, reply: &mut Replies| {
            reply.resp3 = run.lock().is_resp3;
            let outcome = args.map_or(Reply::Stop, |args| host(args, reply));
            if let Reply::Stop = outcome {
                budget.stop(if args.is_some() { Excess::Host } else { Excess::Memory });
            }
            outcome
        };
        let most_request_bytes = 2 * budget.allowance().memory_bytes;
        let mut calls = Calls { host, most_request_bytes, request, reply, outcome: Reply::Stop };
        let outcome = bridge.run((lua, runner, function), words, &mut calls);
        let written = outcome.and_then(|(has_returned, value)| {
            let (is_resp3, line) = {
                let run = run.lock();
                (run.is_resp3, run.error_line)
            };
            if !has_returned {
                // With the memory full, even the call that would note that can fail.
                if value.is_error()
                    || value.as_string().is_some_and(|it| *it == "not enough memory")
                {
                    return Err(budget.stop(Excess::Memory));
                }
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
