//! `GET`, `SET` and their relatives.

use super::expiry::{Unit, expire_in};
use super::failure::{Outcome, SYNTAX, check_reply_size, integer, refuse, wrong_arity};
use super::keyspace::{Held, Keyspace, Lifetime};
use crate::limits::{QUICK_BYTES, REQUEST};
use crate::resp::{Args, Replies};

pub fn get(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.bulk_or_null(keys.string(&args[1])?);
    Ok(())
}

pub fn getdel(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    get(keys, args, out)?;
    keys.delete(&args[1])?;
    Ok(())
}

pub fn mget(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.array(args.len() - 1);
    for key in args.from(1) {
        match keys.get(key)? {
            Some(Held::String(value)) => out.bulk(value),
            _ => out.null(),
        }
        check_reply_size(out)?;
    }
    Ok(())
}

pub fn mset(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    if args.len().is_multiple_of(2) {
        return wrong_arity("mset");
    }
    for at in (1..args.len()).step_by(2) {
        keys.set(&args[at], &args[at + 1], Lifetime::Forever)?;
    }
    out.ok();
    Ok(())
}

pub fn msetnx(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    if args.len().is_multiple_of(2) {
        return wrong_arity("msetnx");
    }
    for key in args.from(1).step_by(2) {
        if keys.get(key)?.is_some() {
            out.integer(0);
            return Ok(());
        }
    }
    mset(keys, args, &mut out.sibling())?;
    out.integer(1);
    Ok(())
}

pub fn getset(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    get(keys, args, out)?;
    Ok(keys.set(&args[1], &args[2], Lifetime::Forever)?)
}

/// `EX` or one of its kin, with its amount. It may repeat an `earlier` one, but only in the same unit.
fn expiry_option<'a>(
    (word, amount): (&[u8], Option<&'a [u8]>),
    earlier: Option<(Unit, &[u8])>,
    is_ruled_out: bool,
) -> Outcome<(Unit, &'a [u8])> {
    let fits = |unit: &Unit| !is_ruled_out && earlier.is_none_or(|(other, _)| other == *unit);
    Unit::named(word).filter(fits).zip(amount).ok_or(SYNTAX)
}

pub fn getex(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (mut words, mut persists, mut expiry) = (args.from(2), false, None::<(Unit, &[u8])>);
    while let Some(word) = words.next() {
        if word.eq_ignore_ascii_case(b"persist") && expiry.is_none() {
            persists = true;
        } else {
            expiry = Some(expiry_option((word, words.next()), expiry, persists)?);
        }
    }
    let ttl =
        expiry.map(|(unit, amount)| unit.positive(amount, keys.now(), "getex")).transpose()?;
    get(keys, args, out)?;
    match ttl {
        Some(ttl) => expire_in(keys, &args[1], ttl)?,
        None => persists && keys.expire(&args[1], None)?,
    };
    Ok(())
}

pub fn append(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let old = keys.string(&args[1])?;
    let parts = [old.as_deref().unwrap_or_default(), &args[2]];
    let bytes = parts[0].len() + parts[1].len();
    if bytes > REQUEST.argument_bytes {
        return refuse("ERR string exceeds maximum allowed size (64 MiB)");
    }
    if bytes > QUICK_BYTES {
        keys.scope.call.check_may_block()?;
    }
    keys.set(&args[1], &parts.concat(), Lifetime::Keep)?;
    out.integer(bytes);
    Ok(())
}

pub fn strlen(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.integer(keys.string(&args[1])?.map_or(0, |value| value.len()));
    Ok(())
}

pub fn getrange(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (first, last, value) = (integer(&args[2])?, integer(&args[3])?, keys.string(&args[1])?);
    let value = value.as_deref().unwrap_or_default();
    let place = |at: i64| if at < 0 { (at + value.len() as i64).max(0) } else { at } as usize;
    let end = if last < first && first < 0 { 0 } else { value.len().min(place(last) + 1) };
    out.bulk(value.get(place(first)..end).unwrap_or_default());
    Ok(())
}

#[derive(Default)]
struct SetOptions<'a> {
    /// `Some(true)` for `XX` and `Some(false)` for `NX`.
    only_if_exists: Option<bool>,
    get: bool,
    keep_ttl: bool,
    expiry: Option<(Unit, &'a [u8])>,
}

impl SetOptions<'_> {
    /// An option may be repeated, but not contradicted.
    fn parse(args: Args<'_>) -> Outcome<SetOptions<'_>> {
        let mut options = SetOptions::default();
        let mut words = args.from(3);
        while let Some(word) = words.next() {
            let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
            if (is("nx") || is("xx")) && options.only_if_exists != Some(is("nx")) {
                options.only_if_exists = Some(is("xx"));
            } else if is("get") {
                options.get = true;
            } else if is("keepttl") && options.expiry.is_none() {
                options.keep_ttl = true;
            } else {
                options.expiry =
                    Some(expiry_option((word, words.next()), options.expiry, options.keep_ttl)?);
            }
        }
        Ok(options)
    }

    /// Outside a transaction, a moment would become a time to live, and then move a little.
    fn needs_transaction(&self) -> bool {
        self.get
            || self.only_if_exists.is_some()
            || self.expiry.is_some_and(|it| it.0.is_absolute())
    }
}

pub fn set_needs_transaction(args: Args, has_documents: bool) -> bool {
    has_documents
        || (args.len() > 3
            && SetOptions::parse(args).is_ok_and(|options| options.needs_transaction()))
}

pub fn set(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (key, options) = (&args[1], SetOptions::parse(args)?);
    let lifetime = match options.expiry {
        Some((unit, amount)) => Lifetime::For(unit.positive(amount, keys.now(), "set")?),
        None if options.keep_ttl => Lifetime::Keep,
        None => Lifetime::Forever,
    };
    if options.get {
        get(keys, args, out)?;
    }
    let writes = match options.only_if_exists {
        Some(wanted) => keys.get(key)?.is_some() == wanted,
        None => true,
    };
    if writes {
        keys.set(key, &args[2], lifetime)?;
    }
    match (options.get, writes) {
        (true, _) => {}
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    Ok(())
}

pub fn setnx(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let absent = keys.get(&args[1])?.is_none();
    if absent {
        keys.set(&args[1], &args[2], Lifetime::Forever)?;
    }
    out.integer(u8::from(absent));
    Ok(())
}

/// `SETEX` and `PSETEX`.
pub fn setex(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (unit, name) = Unit::of_command(args, &["setex", "psetex"]);
    keys.set(&args[1], &args[3], Lifetime::For(unit.positive(&args[2], keys.now(), name)?))?;
    out.ok();
    Ok(())
}

pub fn add(keys: &mut Keyspace, key: &[u8], amount: i64, out: &mut Replies) -> Outcome {
    out.integer(keys.add(key, amount)?);
    Ok(())
}

pub fn incrby(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    add(keys, &args[1], integer(&args[2])?, out)
}

pub fn decrby(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    match integer(&args[2])?.checked_neg() {
        Some(amount) => add(keys, &args[1], amount, out),
        None => refuse("ERR decrement would overflow"),
    }
}
