//! `EVAL` and its relatives, and `SCRIPT`.
//!
//! A script first runs on the runtime, with a small allowance. If that is not enough, its
//! transaction is given up, and it runs again on a thread with a larger one, and then with the full one.

use std::sync::Arc;
use std::time::Instant;

use data_bridge_kv::{Error, ErrorKind};

use super::command::{Command, Run, Verb};
use super::failure::{
    FOLLOWER, Failure, Outcome, database_number, integer, quoted, refuse, script_ran_too_long,
    script_stopped, wrong_arity,
};
use super::keyspace::Keyspace;
use super::scope::{Need, Scope};
use crate::limits::REQUEST;
use crate::lua::{Allowance, Excess, Interpreter, Reply, Script};
use crate::resp::{Args, Replies};

/// Finds a command by its name.
type Lookup = fn(&[u8]) -> Option<&'static Command>;

pub fn eval(keys: &mut Keyspace, args: Args, out: &mut Replies, lookup: Lookup) -> Outcome {
    let (scope, name) = (keys.scope, &args[0]);
    let is_by_sha = args.is(0, "evalsha") || args.is(0, "evalsha_ro");
    let no_script = || refuse("NOSCRIPT No matching script.");
    if is_by_sha && args[1].len() != size_of::<crate::lua::Sha>() {
        return no_script();
    }
    let key_count = match usize::try_from(integer(&args[2])?) {
        Ok(count) if count <= args.len() - 3 => count,
        Ok(_) => return refuse("ERR Number of keys can't be greater than number of args"),
        Err(_) => return refuse("ERR Number of keys can't be negative"),
    };
    let script =
        if is_by_sha { scope.served.scripts.find(&args[1]) } else { Some(load(scope, &args[1])?) };
    let Some(script) = script else { return no_script() };
    let is_read_only = script.is_read_only || name.contains(&b'_');
    let mut caller =
        Caller { database: keys.number, keys, lookup, is_read_only, asked_bytes: 0, failure: None };
    let outcome = interpret(scope, args.size_bytes(), |interpreter| {
        let function = match interpreter.compile(&script)? {
            Ok(function) => function,
            Err(text) => return Ok(refuse(text)),
        };
        let words = (args.from(3), key_count);
        interpreter.run(&function, words, |args, out| caller.call(args, out), out).map(Ok)
    });
    caller.failure.map_or(outcome, |error| Err(error.into()))
}

/// Finds a script by its text, or else compiles it and keeps it.
fn load(scope: &Scope, text: &[u8]) -> Outcome<Arc<Script>> {
    if text.len() > Allowance::FULL.source_bytes {
        return Err(stopped(Excess::Source).into());
    }
    if let Some(known) = scope.served.scripts.find(&Script::sha_of(text)) {
        return Ok(known);
    }
    let script = Arc::new(Script::parse(text).or_else(refuse)?);
    interpret(scope, 0, |interpreter| Ok(interpreter.compile(&script)?.map(drop).or_else(refuse)))?;
    scope.served.scripts.add(script.clone());
    Ok(script)
}

/// Gives `work` one of the tenant's interpreters, with the allowance that its request has now.
fn interpret(
    scope: &Scope,
    argument_bytes: usize,
    work: impl FnOnce(&mut Interpreter) -> Result<Outcome, Excess>,
) -> Outcome {
    let (scripts, pool) = (&scope.served.scripts, &scope.server.interpreters);
    let (began, is_on_runtime) = (Instant::now(), !scope.call.may_block());
    let allowance = match (is_on_runtime, scope.has_turn.get()) {
        (true, _) => Allowance::QUICK,
        (_, false) => Allowance::BRIEF,
        (_, true) => Allowance::FULL,
    };
    let deadline = scope.deadline.get().unwrap_or(began + allowance.time);
    scope.deadline.set(Some(deadline));
    if scripts.is_resting(began) {
        scope.call.check_may_block()?;
    }
    let outcome = pool.take(scripts.id).and_then(|mut interpreter| {
        let outcome = interpreter
            .start(allowance, deadline, argument_bytes)
            .and_then(|()| work(&mut interpreter));
        pool.put_back(scripts.id, interpreter);
        outcome
    });
    if is_on_runtime {
        let took = began.elapsed();
        scope.served.share.spend(took.as_micros() as i64);
        if matches!(outcome, Err(Excess::Time | Excess::Memory)) {
            scripts.rest_after(took);
        }
    }
    outcome.unwrap_or_else(|excess| match excess {
        // The caller has the error of the store.
        Excess::Host => Ok(()),
        _ => Err(scope.past_allowance(stopped(excess)).into()),
    })
}

fn stopped(excess: Excess) -> Error {
    let Allowance { memory_bytes, source_bytes, .. } = Allowance::FULL;
    match excess {
        Excess::Time => script_ran_too_long(),
        Excess::Source => script_stopped(&format!("is longer than {} KiB", source_bytes >> 10)),
        _ => script_stopped(&format!("needed more than {} MiB of memory", memory_bytes >> 20)),
    }
}

/// Runs a script's commands in its transaction.
struct Caller<'a, 'k> {
    keys: &'a mut Keyspace<'k>,
    lookup: Lookup,
    /// The one that the script has selected, which its client's does not follow.
    database: usize,
    is_read_only: bool,
    /// Its transaction keeps the keys that it reads, and all that it writes, outside Lua's memory.
    asked_bytes: usize,
    /// The error of the store that has stopped the script.
    failure: Option<Error>,
}

impl Caller<'_, '_> {
    fn call(&mut self, args: Args, out: &mut Replies) -> Reply {
        match self.run(args, out) {
            Ok(()) => Reply::Written,
            Err(Failure::Refused(text)) => Reply::Refused(text.into_owned()),
            Err(Failure::Store(error)) => {
                self.failure = Some(error);
                Reply::Stop
            }
        }
    }

    fn run(&mut self, args: Args, out: &mut Replies) -> Outcome {
        let (scope, command) = (self.keys.scope, (self.lookup)(&args[0]));
        let Some(command) = command else {
            return refuse("ERR Unknown command called from script");
        };
        if !command.takes(args) {
            return refuse("ERR Wrong number of args calling command from script");
        }
        let data = match command.run {
            Run::Data(data) if data.allowed_in_multi && !data.is_of_scripts => data,
            Run::Local(handler) => return handler(args, out),
            Run::Session(Verb::Select) => {
                self.database = database_number(args)?;
                out.ok();
                return Ok(());
            }
            _ => return refuse("ERR This command is not allowed from script"),
        };
        if data.writes && self.is_read_only {
            return refuse("ERR Write commands are not allowed from read-only scripts.");
        }
        if data.writes && scope.server.is_follower {
            return Err(FOLLOWER);
        }
        self.asked_bytes += args.size_bytes();
        if self.asked_bytes > REQUEST.total_bytes {
            return Err(script_stopped("gave more than 128 MiB to its commands").into());
        }
        if data.is_long {
            scope.call.check_may_block()?;
        }
        let mut keys = self.keys.in_database(self.database)?;
        if data.creates_documents && keys.documents.is_none() {
            scope.call.check_may_block()?;
            scope.need.set(Some(Need::Collection(self.database)));
            return Err(
                Error::new(ErrorKind::NotFound, "the database has no collection yet").into()
            );
        }
        (data.handler)(&mut keys, args, out)
    }
}

pub fn script(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (scripts, subcommand) = (&keys.scope.served.scripts, quoted(&args[1]).to_ascii_lowercase());
    match (&*subcommand, args.len()) {
        ("load", 3) => out.bulk(load(keys.scope, &args[2])?.sha),
        ("exists", 3..) => {
            out.array(args.len() - 2);
            args.from(2).for_each(|sha| out.integer(u8::from(scripts.find(sha).is_some())));
        }
        ("flush", words)
            if words == 2 || (words == 3 && (args.is(2, "sync") || args.is(2, "async"))) =>
        {
            // An `EXEC` may start again, and would then lack the scripts that came before this.
            if keys.is_in_transaction() {
                return refuse("ERR SCRIPT FLUSH is not allowed inside a transaction");
            }
            scripts.clear();
            out.ok();
        }
        ("flush", _) => return refuse("ERR SCRIPT FLUSH only support SYNC|ASYNC option"),
        ("load" | "exists", _) => return wrong_arity(&format!("script|{subcommand}")),
        _ => return super::failure::unknown_subcommand(args, "SCRIPT has EXISTS, FLUSH and LOAD"),
    }
    Ok(())
}
