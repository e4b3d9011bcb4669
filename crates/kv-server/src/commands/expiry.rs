//! Times to live: reading them from a request, and the commands that set and show them.

use std::time::Duration;

use data_bridge_kv::Ttl;

use super::Keyspace;
use super::failure::{Outcome, integer, quoted, refuse};
use crate::resp::{Args, Replies};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

const OPTIONS_OF_SET: [(&str, Unit); 4] = [
    ("ex", Unit::Seconds),
    ("px", Unit::Milliseconds),
    ("exat", Unit::UnixSeconds),
    ("pxat", Unit::UnixMilliseconds),
];

impl Unit {
    /// The unit that this option of `SET` stands for.
    pub fn named(word: &[u8]) -> Option<Unit> {
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        OPTIONS_OF_SET.into_iter().find_map(|(name, unit)| is(name).then_some(unit))
    }

    /// The unit and name of the command, out of some names in the order of the units.
    pub fn of_command<'a>(args: Args, names: &[&'a str]) -> (Unit, &'a str) {
        let nth = names.iter().position(|name| args.is(0, name)).unwrap_or(0);
        (OPTIONS_OF_SET[nth].1, names[nth])
    }

    pub fn is_absolute(self) -> bool {
        matches!(self, Unit::UnixSeconds | Unit::UnixMilliseconds)
    }

    /// The time from `now`, which is zero for the past. The moment must fit 64 bits of milliseconds.
    fn time_left(self, amount: i64, now: Duration, command: &str) -> Outcome<Duration> {
        let is_in_seconds = matches!(self, Unit::Seconds | Unit::UnixSeconds);
        let start_ms = if self.is_absolute() { 0 } else { now.as_millis() as i64 };
        let amount_ms = amount.checked_mul(if is_in_seconds { 1000 } else { 1 });
        let Some(amount_ms) = amount_ms.filter(|ms| ms.checked_add(start_ms).is_some()) else {
            return invalid(command);
        };
        let amount = Duration::from_millis(amount_ms.try_into().unwrap_or(0));
        Ok(if self.is_absolute() { amount.saturating_sub(now) } else { amount })
    }

    pub fn positive(self, word: &[u8], now: Duration, command: &str) -> Outcome<Duration> {
        match integer(word)? {
            amount @ 1.. => self.time_left(amount, now, command),
            _ => invalid(command),
        }
    }
}

fn invalid(command: &str) -> Outcome<Duration> {
    refuse(format!("ERR invalid expire time in '{command}' command"))
}

/// `EXPIRE`, `PEXPIRE`, `EXPIREAT` and `PEXPIREAT`.
pub fn expire(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (unit, command) = Unit::of_command(args, &["expire", "pexpire", "expireat", "pexpireat"]);
    const OPTIONS: [&str; 4] = ["nx", "xx", "gt", "lt"];
    if let Some(at) = (3..args.len()).find(|&at| !OPTIONS.iter().any(|option| args.is(at, option)))
    {
        return refuse(format!("ERR Unsupported option {}", quoted(&args[at])));
    }
    let [if_none, if_some, if_later, if_sooner] =
        OPTIONS.map(|option| (3..args.len()).any(|at| args.is(at, option)));
    if if_none && (if_some || if_later || if_sooner) {
        return refuse("ERR NX and XX, GT or LT options at the same time are not compatible");
    }
    if if_later && if_sooner {
        return refuse("ERR GT and LT options at the same time are not compatible");
    }
    let (key, ttl) = (&args[1], unit.time_left(integer(&args[2])?, keys.now(), command)?);
    let applies = match keys.ttl(key)? {
        None => false,
        Some(Ttl::In(left)) => !if_none && (!if_later || ttl > left) && (!if_sooner || ttl < left),
        Some(_) => !if_some && !if_later,
    };
    out.integer(u8::from(applies && expire_in(keys, key, ttl)?));
    Ok(())
}

pub fn expire_in(keys: &mut Keyspace, key: &[u8], ttl: Duration) -> data_bridge_kv::Result<bool> {
    if ttl.is_zero() { keys.delete(key) } else { keys.expire(key, Some(ttl)) }
}

pub fn persist(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.integer(u8::from(keys.expire(&args[1], None)?));
    Ok(())
}

/// Rounds to the nearest `unit_ms`.
pub fn ttl(keys: &mut Keyspace, key: &[u8], unit_ms: u128, out: &mut Replies) -> Outcome {
    show(keys.ttl(key)?, out, |left| (left.as_micros() + unit_ms * 500) / (unit_ms * 1000))
}

/// `EXPIRETIME` and `PEXPIRETIME`.
pub fn time(keys: &mut Keyspace, key: &[u8], unit_ms: u128, out: &mut Replies) -> Outcome {
    let now = keys.now();
    show(keys.ttl(key)?, out, |left| ((now + left).as_millis() + unit_ms / 2) / unit_ms)
}

pub fn now(keys: &mut Keyspace, _: Args, out: &mut Replies) -> Outcome {
    let now = keys.now();
    out.array(2);
    out.bulk(now.as_secs().to_string());
    out.bulk(now.subsec_micros().to_string());
    Ok(())
}

fn show(ttl: Option<Ttl>, out: &mut Replies, number: impl Fn(Duration) -> u128) -> Outcome {
    out.integer(match ttl {
        None => -2,
        Some(Ttl::In(left)) => i64::try_from(number(left)).unwrap_or(i64::MAX),
        Some(_) => -1,
    });
    Ok(())
}
