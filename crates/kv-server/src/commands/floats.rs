//! `INCRBYFLOAT`. Redis adds in C's `long double`, so its digits need the same 80 bits as on x86-64.

use rustc_apfloat::ieee::X87DoubleExtended as LongDouble;
use rustc_apfloat::{Float, Round, Status};

use super::failure::{Outcome, refuse};
use super::keyspace::{Keyspace, Lifetime};
use crate::resp::{Args, Replies};

const MOST_BYTES: usize = 5 << 10;
const DECIMALS: usize = 17;

pub fn incrbyfloat(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let old = keys.string(&args[1])?;
    let Some((old, amount)) = parse(old.as_deref().unwrap_or(b"0")).zip(parse(&args[2])) else {
        return refuse("ERR value is not a valid float");
    };
    let sum = (old + amount).value;
    if !sum.is_finite() {
        return refuse("ERR increment would produce NaN or Infinity");
    }
    let text = written(sum);
    keys.set(&args[1], text.as_bytes(), Lifetime::Keep)?;
    out.bulk(text);
    Ok(())
}

/// It takes what `strtold` does, but for NaN and numbers out of range.
fn parse(word: &[u8]) -> Option<LongDouble> {
    let text = str::from_utf8(word).ok().filter(|it| it.len() < MOST_BYTES)?.to_ascii_lowercase();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let is_hex = digits.starts_with("0x");
    let parsed = match digits {
        "inf" | "infinity" => return Some(LongDouble::INFINITY),
        _ if is_hex && !digits.contains('p') => format!("{text}p0"),
        _ if is_hex || digits.parse::<f64>().is_ok_and(|it| !it.is_nan()) => text.clone(),
        _ => return None,
    };
    let parsed = LongDouble::from_str_r(&parsed, Round::NearestTiesToEven).ok()?;
    let has_vanished = parsed.value.is_zero() && parsed.status.contains(Status::UNDERFLOW);
    (parsed.value.is_finite() && !has_vanished).then_some(parsed.value)
}

/// As `%.17Lf`, without the zeros at its end.
fn written(number: LongDouble) -> String {
    let bits = number.to_bits();
    // It is the significand times two to this power.
    let (significand, power) = (u128::from(bits as u64), ((bits >> 64) as i32 & 0x7fff) - 16_446);
    let digits = match u32::try_from(-power) {
        Ok(shift) => halved(significand * 10_u128.pow(DECIMALS as u32), shift).to_string(),
        Err(_) => doubled(significand, power.unsigned_abs()) + &"0".repeat(DECIMALS),
    };
    let digits = format!("{digits:0>width$}", width = DECIMALS + 1);
    let (whole, fraction) = digits.split_at(digits.len() - DECIMALS);
    let text = format!("{whole}.{fraction}");
    let text = text.trim_end_matches('0').trim_end_matches('.');
    format!("{}{text}", if number.is_negative() && text != "0" { "-" } else { "" })
}

/// Halves a number of up to 121 bits so many times, and rounds a tie to even.
fn halved(number: u128, times: u32) -> u128 {
    let divisor = 1 << times.min(126);
    let (quotient, twice_the_rest) = (number / divisor, number % divisor * 2);
    quotient + u128::from(twice_the_rest + (quotient & 1) > divisor)
}

/// The digits of a number that is doubled so many times.
fn doubled(number: u128, mut times: u32) -> String {
    const GROUP: u128 = 10_u128.pow(19);
    let mut groups = vec![number % GROUP, number / GROUP];
    while let step @ 1.. = times.min(60) {
        let mut carry = 0;
        for group in &mut groups {
            let value = (*group << step) + carry;
            (*group, carry) = (value % GROUP, value / GROUP);
        }
        groups.extend((carry > 0).then_some(carry));
        times -= step;
    }
    let digits = String::from_iter(groups.iter().rev().map(|group| format!("{group:019}")));
    digits.trim_start_matches('0').to_owned()
}
