//! Times to live: reading them from a request, and the commands that set and show them.

use std::time::{Duration, SystemTime};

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

    /// The unit and name of a command that has one name for seconds and one for milliseconds.
    pub fn of_command<'a>(args: Args, [plain, precise]: [&'a str; 2]) -> (Unit, &'a str) {
        if args.is(0, plain) { (Unit::Seconds, plain) } else { (Unit::Milliseconds, precise) }
    }

    /// The time from now, which is zero for the past. The moment must fit 64 bits of milliseconds.
    fn time_left(self, amount: i64, command: &str) -> Outcome<Duration> {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let at_ms = match self {
            Unit::Seconds => amount.checked_mul(1000).and_then(|ms| ms.checked_add(now_ms)),
            Unit::Milliseconds => amount.checked_add(now_ms),
            Unit::UnixSeconds => amount.checked_mul(1000),
            Unit::UnixMilliseconds => Some(amount),
        };
        let Some(at_ms) = at_ms else { return invalid(command) };
        Ok(Duration::from_millis(at_ms.saturating_sub(now_ms).try_into().unwrap_or(0)))
    }

    pub fn positive(self, word: &[u8], command: &str) -> Outcome<Duration> {
        match integer(word)? {
            amount @ 1.. => self.time_left(amount, command),
            _ => invalid(command),
        }
    }
}

fn invalid(command: &str) -> Outcome<Duration> {
    refuse(format!("ERR invalid expire time in '{command}' command"))
}

/// `EXPIRE` and `PEXPIRE`.
pub fn expire(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (unit, command) = Unit::of_command(args, ["expire", "pexpire"]);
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
    let (key, ttl) = (&args[1], unit.time_left(integer(&args[2])?, command)?);
    let applies = match keys.ttl(key)? {
        None => false,
        Some(Ttl::In(left)) => !if_none && (!if_later || ttl > left) && (!if_sooner || ttl < left),
        Some(_) => !if_some && !if_later,
    };
    let changed =
        applies && if ttl.is_zero() { keys.delete(key) } else { keys.expire(key, Some(ttl)) }?;
    out.integer(u8::from(changed));
    Ok(())
}

pub fn persist(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.integer(u8::from(keys.expire(&args[1], None)?));
    Ok(())
}

/// Rounds to the nearest `unit_ms`.
pub fn ttl(keys: &mut Keyspace, key: &[u8], unit_ms: u128, out: &mut Replies) -> Outcome {
    out.integer(match keys.ttl(key)? {
        None => -2,
        Some(Ttl::In(left)) => {
            i64::try_from((left.as_micros() + unit_ms * 500) / (unit_ms * 1000)).unwrap_or(i64::MAX)
        }
        Some(_) => -1,
    });
    Ok(())
}
