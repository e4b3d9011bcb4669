//! Commands on keys of either type.

use data_bridge_kv::Result;

use super::failure::{Outcome, SYNTAX, refuse};
use super::keyspace::{DOCUMENT, Held, Keyspace, STRING};
use crate::resp::{Args, Replies};

fn count(args: Args, out: &mut Replies, mut test: impl FnMut(&[u8]) -> Result<bool>) -> Outcome {
    out.integer(args.from(1).map(|key| test(key).map(u64::from)).sum::<Result<u64>>()?);
    Ok(())
}

pub fn delete(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    count(args, out, |key| keys.delete(key))
}

pub fn exists(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    count(args, out, |key| Ok(keys.get(key)?.is_some()))
}

pub fn type_of(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.status(match keys.get(&args[1])? {
        Some(Held::String(_)) => STRING,
        Some(Held::Document(_)) => DOCUMENT,
        None => "none",
    });
    Ok(())
}

/// `RENAME` and `RENAMENX`.
pub fn rename(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (old, new, keeps_other) = (&args[1], &args[2], args.is(0, "renamenx"));
    let Some(held) = keys.get(old)? else { return refuse("ERR no such key") };
    let moves = old != new && !(keeps_other && keys.get(new)?.is_some());
    if moves {
        keys.move_to(old, new, &held)?;
    }
    if keeps_other {
        out.integer(u8::from(moves))
    } else {
        out.ok()
    }
    Ok(())
}

pub fn flushdb(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    if args.len() > 2 || (args.len() == 2 && !args.is(1, "sync") && !args.is(1, "async")) {
        return Err(SYNTAX);
    }
    keys.clear()?;
    out.ok();
    Ok(())
}
