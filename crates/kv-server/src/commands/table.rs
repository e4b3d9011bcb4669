//! Every command: its name, its number of words, and how it is run.

use super::command::{Command, Data, Handler, LocalHandler, Run, Verb};
use super::failure::{Outcome, quoted, refuse, unknown_subcommand, wrong_arity};
use super::{about, backup, expiry, floats, info, json, keys, listing, strings};
#[cfg(feature = "lua")]
use super::{keyspace::Keyspace, scripts};
use crate::resp::{Args, Replies};

/// A command that always runs in a transaction.
const fn atomic(handler: Handler) -> Data {
    Data {
        handler,
        needs_transaction: |_, _| true,
        is_long: false,
        writes: false,
        creates_documents: false,
        allowed_in_multi: true,
        freezes_collections: false,
        is_of_scripts: false,
    }
}

/// A command that needs no transaction if it has at most `WORDS` words and there are no documents.
const fn direct<const WORDS: usize>(handler: Handler) -> Data {
    Data {
        needs_transaction: |args, has_documents| has_documents || args.len() > WORDS,
        ..atomic(handler)
    }
}

/// A command that may walk a whole database.
const fn long(handler: Handler) -> Data {
    Data { needs_transaction: |_, _| false, is_long: true, ..atomic(handler) }
}

/// A command that sees strings and documents as of one moment, and may walk a whole database.
const fn walk(handler: Handler) -> Data {
    Data {
        needs_transaction: |_, has_documents| has_documents,
        freezes_collections: true,
        ..long(handler)
    }
}

/// A command that runs a script.
#[cfg(feature = "lua")]
const SCRIPT: Data = Data { freezes_collections: true, is_of_scripts: true, ..atomic(eval) };

#[cfg(feature = "lua")]
fn eval(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    scripts::eval(keys, args, out, named)
}

const fn data(name: &'static str, arity: i32, data: Data) -> Command {
    Command { name, arity, run: Run::Data(data) }
}

const fn write(name: &'static str, arity: i32, how: Data) -> Command {
    data(name, arity, Data { writes: true, ..how })
}

const fn session(name: &'static str, arity: i32, verb: Verb) -> Command {
    Command { name, arity, run: Run::Session(verb) }
}

const fn local(name: &'static str, arity: i32, handler: LocalHandler) -> Command {
    Command { name, arity, run: Run::Local(handler) }
}

/// The commonest come first, since `find` reads it in order.
#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    data("get", 2, direct::<2>(strings::get)),
    write("set", -3, Data { needs_transaction: strings::set_needs_transaction, ..atomic(strings::set) }),
    #[cfg(feature = "lua")]
    data("evalsha", -3, SCRIPT),
    write("del", -2, direct::<2>(keys::delete)),
    write("incr", 2, direct::<2>(|keys, args, out| strings::add(keys, &args[1], 1, out))),
    write("decr", 2, direct::<2>(|keys, args, out| strings::add(keys, &args[1], -1, out))),
    write("incrby", 3, direct::<3>(strings::incrby)),
    write("decrby", 3, direct::<3>(strings::decrby)),
    write("setex", 4, direct::<4>(strings::setex)),
    write("psetex", 4, direct::<4>(strings::setex)),
    write("setnx", 3, atomic(strings::setnx)),
    write("getdel", 2, atomic(strings::getdel)),
    data("mget", -2, atomic(strings::mget)),
    write("mset", -3, atomic(strings::mset)),
    write("msetnx", -3, atomic(strings::msetnx)),
    write("getset", 3, atomic(strings::getset)),
    write("getex", -2, atomic(strings::getex)),
    write("append", 3, atomic(strings::append)),
    write("incrbyfloat", 3, atomic(floats::incrbyfloat)),
    data("strlen", 2, direct::<2>(strings::strlen)),
    data("getrange", 4, direct::<4>(strings::getrange)),
    write("rename", 3, atomic(keys::rename)),
    write("renamenx", 3, atomic(keys::rename)),
    data("touch", -2, direct::<2>(keys::exists)),
    write("unlink", -2, direct::<2>(keys::delete)),
    data("exists", -2, direct::<2>(keys::exists)),
    data("type", 2, direct::<2>(keys::type_of)),
    write("expire", -3, atomic(expiry::expire)),
    write("pexpire", -3, atomic(expiry::expire)),
    write("expireat", -3, atomic(expiry::expire)),
    write("pexpireat", -3, atomic(expiry::expire)),
    data("expiretime", 2, atomic(|keys, args, out| expiry::time(keys, &args[1], 1000, out))),
    data("pexpiretime", 2, atomic(|keys, args, out| expiry::time(keys, &args[1], 1, out))),
    data("time", 1, Data { needs_transaction: |_, _| false, ..atomic(expiry::now) }),
    #[cfg(feature = "lua")]
    data("eval", -3, SCRIPT),
    #[cfg(feature = "lua")]
    data("eval_ro", -3, SCRIPT),
    #[cfg(feature = "lua")]
    data("evalsha_ro", -3, SCRIPT),
    #[cfg(feature = "lua")]
    data("script", -2, Data { needs_transaction: |_, _| false, is_of_scripts: true, ..atomic(scripts::script) }),
    write("persist", 2, atomic(expiry::persist)),
    data("ttl", 2, direct::<2>(|keys, args, out| expiry::ttl(keys, &args[1], 1000, out))),
    data("pttl", 2, direct::<2>(|keys, args, out| expiry::ttl(keys, &args[1], 1, out))),
    local("ping", -1, about::ping),
    session("multi", 1, Verb::Multi),
    session("exec", 1, Verb::Exec),
    session("discard", 1, Verb::Discard),
    session("watch", -2, Verb::Watch),
    session("unwatch", 1, Verb::Unwatch),
    data("json.get", -2, atomic(json::get)),
    write("json.set", -4, Data { creates_documents: true, ..atomic(json::set) }),
    write("json.del", -2, atomic(json::delete)),
    write("json.merge", 4, Data { creates_documents: true, is_long: true, ..atomic(json::merge) }),
    write("dbkv.patch", 3, Data { is_long: true, ..atomic(json::patch) }),
    data("dbkv.find", -2, Data { allowed_in_multi: false, ..long(json::find) }),
    write("dbkv.index", -2, Data { creates_documents: true, allowed_in_multi: false, ..long(json::index) }),
    data("dbkv.backup", -1, Data { allowed_in_multi: false, ..long(backup::backup) }),
    data("scan", -2, walk(listing::scan)),
    data("keys", 2, walk(listing::keys)),
    data("dbsize", 1, Data { freezes_collections: true, ..long(listing::dbsize) }),
    write("flushdb", -1, long(keys::flushdb)),
    data("info", -1, long(info::info)),
    session("wait", 3, Verb::Wait),
    session("select", 2, Verb::Select),
    session("auth", -2, Verb::Auth),
    session("hello", -1, Verb::Hello),
    session("client", -2, Verb::Client),
    session("quit", -1, Verb::Quit),
    local("echo", 2, about::echo),
    local("command", -1, command),
    local("config", -2, about::config),
];

fn named(name: &[u8]) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
}

/// The command that `args` names, if it has the right number of words.
pub fn find(args: Args) -> Outcome<&'static Command> {
    let Some(command) = named(&args[0]) else {
        let mut shown = String::new();
        for word in args.from(1) {
            let Some(room @ 1..) = 128_usize.checked_sub(shown.len()) else { break };
            shown += &format!("'{}' ", quoted(&word[..word.len().min(room)]));
        }
        let name = quoted(&args[0]);
        return refuse(format!("ERR unknown command '{name}', with args beginning with: {shown}"));
    };
    if command.takes(args) { Ok(command) } else { wrong_arity(command.name) }
}

/// `COMMAND`, which describes this table.
fn command(args: Args, out: &mut Replies) -> Outcome {
    if args.len() == 1 || (args.len() == 2 && args.is(1, "info")) {
        out.array(COMMANDS.len());
        COMMANDS.iter().for_each(|command| describe(command, out));
    } else if args.is(1, "info") {
        out.array(args.len() - 2);
        for name in args.from(2) {
            match named(name) {
                Some(command) => describe(command, out),
                None => out.null(),
            }
        }
    } else if args.is(1, "count") {
        out.integer(COMMANDS.len());
    } else if args.is(1, "docs") {
        out.map(0);
    } else {
        return unknown_subcommand(args, "COMMAND has COUNT, DOCS and INFO");
    }
    Ok(())
}

/// Name and arity. The flags and key positions that follow serve only clusters, and are left empty.
fn describe(command: &Command, out: &mut Replies) {
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    out.array(0);
    (0..3).for_each(|_| out.integer(0));
    (0..4).for_each(|_| out.array(0));
}
