//! How a family and a row are written in a frame.

use crate::model::op::put_number;
use crate::model::{Expiry, Kind, Row, limits};
use leb128::read::unsigned as read_number;

pub fn family_in(body: &[u8]) -> Option<(Kind, &str)> {
    let (kind, name) = body.split_first()?;
    Some((Kind::decode(*kind)?, str::from_utf8(name).ok()?))
        .filter(|(kind, name)| kind.is_tenants_data(name))
}

/// The lengths of its key and value, when it expires by the wall clock or else 0, the key and the value.
pub fn put_row(out: &mut Vec<u8>, row: Row<'_>, skew_us: u64) {
    let expiry_us =
        if row.expiry == Expiry::NEVER { 0 } else { row.expiry.0.saturating_sub(skew_us).max(1) };
    [row.key.len() as u64, row.value.len() as u64, expiry_us]
        .into_iter()
        .for_each(|number| put_number(out, number));
    out.extend_from_slice(row.key);
    out.extend_from_slice(row.value);
}

pub fn take_row<'a>(input: &mut &'a [u8], skew_us: u64) -> Option<Row<'a>> {
    let [key_bytes, value_bytes, expiry_us] = [(); 3].map(|()| read_number(input).ok());
    let mut take = |bytes: Option<u64>| input.split_off(..usize::try_from(bytes?).ok()?);
    let (key, value) = (take(key_bytes)?, take(value_bytes)?);
    let expiry = match expiry_us? {
        0 => Expiry::NEVER,
        at_us => Expiry(at_us.saturating_add(skew_us).min(Expiry::NEVER.0 - 1)),
    };
    limits::check_row(key, value).ok().map(|()| Row::new(key, value, expiry))
}
