//! `set`, `get`, `delete` and `scan`. All but `set` work on collections too.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::request::{self, Bytes};

use crate::access::Access;
use crate::output::{Negative, Output};
use crate::place::{Creation, Kind, Place};
use crate::printed::{on_one_line, parse, print, print_alone};

const MAX_KEY_BYTES: usize = 65_535;
const MAX_VALUE_MIB: usize = 64;

#[derive(Debug, Args)]
pub struct Keyed {
    #[command(flatten)]
    place: Place,
    /// A key or a document's id. Binary keys are written as scan prints them: b"\x00\xff"
    #[arg(allow_negative_numbers = true)]
    key: OsString,
}

#[derive(Debug, Args)]
pub struct Set {
    #[command(flatten)]
    keyed: Keyed,
    /// The value, or - to read its bytes from standard input
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    /// Let the key expire after this long, such as 500ms, 10s or 5m
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    creation: Creation,
}

#[derive(Debug, Args)]
pub struct Get {
    #[command(flatten)]
    keyed: Keyed,
    /// Write the exact bytes, with no escapes and no line end
    #[arg(long)]
    raw: bool,
}

#[derive(Debug, Args)]
pub struct Scan {
    #[command(flatten)]
    place: Place,
    /// Only keys that start with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub fn set(
    access: Access,
    Set { keyed: Keyed { place, key }, value, ttl, creation }: Set,
) -> Result<()> {
    let key = bytes_of(&key);
    ensure!(
        key.len() <= MAX_KEY_BYTES,
        "the key is {} bytes long and the limit is {MAX_KEY_BYTES}",
        key.len()
    );
    let value = if value == "-" { read_input(MAX_VALUE_MIB)? } else { bytes_of(&value) };
    let set = request::Set { target: place.target(), key: Bytes(key), value: Bytes(value), ttl };
    place.with_new_store(creation.apply(access), |store| Ok(store.ask(set)?))
}

pub fn get(access: Access, Get { keyed: Keyed { place, key }, raw }: Get) -> Result<()> {
    access.run(&place.dir, |store| {
        let (kind, mut output) = (place.holder(store)?, Output::new());
        let found = store.ask(request::Get { target: place.target(), key: key_in(kind, &key)? })?;
        let Bytes(value) = found.ok_or_else(|| absent(&place, kind, &key))?;
        match kind {
            _ if raw => output.write(value)?,
            Kind::Family => return Output::print(&*print_alone(&value)),
            Kind::Collection => output.json(str::from_utf8(&value)?)?,
        }
        output.finish()
    })
}

pub fn delete(access: Access, Keyed { place, key }: Keyed) -> Result<()> {
    access.writing_to(&place.tenant).run(&place.dir, |store| {
        let kind = place.holder(store)?;
        let delete = request::Delete { target: place.target(), key: key_in(kind, &key)? };
        ensure!(store.ask(delete)?, absent(&place, kind, &key));
        Ok(())
    })
}

pub fn scan(access: Access, Scan { place, prefix, limit }: Scan) -> Result<()> {
    access.run(&place.dir, |store| {
        let (kind, mut output) = (place.kind(store)?, Output::new());
        let (prefix, limit) =
            (key_in(kind, &prefix.unwrap_or_default())?, limit.unwrap_or(usize::MAX));
        let scan = request::Scan { target: place.target(), prefix, limit, backwards: false };
        store.ask_for_rows(scan, |key, value| {
            [&*print(key), "\t"].iter().try_for_each(|part| output.write(part))?;
            match kind {
                Kind::Family => {
                    [&*print(value), "\n"].iter().try_for_each(|part| output.write(part))
                }
                Kind::Collection => output.json(&on_one_line(str::from_utf8(value)?)),
            }
        })?;
        output.finish()
    })
}

fn key_in(kind: Kind, argument: &OsStr) -> Result<Bytes> {
    Ok(Bytes(if kind == Kind::Family { bytes_of(argument) } else { id_of(argument)?.into() }))
}

/// All of standard input, which may hold at most `limit_mib` MiB.
pub fn read_input(limit_mib: usize) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limit_mib << 20);
    io::stdin()
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(bytes.len() <= limit, "standard input holds more than the limit of {limit_mib} MiB");
    Ok(bytes)
}

pub fn id_of(argument: &OsStr) -> Result<String> {
    String::from_utf8(bytes_of(argument)).context("a document's id is UTF-8 text")
}

pub fn absent(place: &Place, kind: Kind, key: &OsStr) -> Negative {
    let what = if kind == Kind::Family { "key" } else { "document" };
    Negative(format!("{:?} has no {what} {}", place.name, print(&bytes_of(key))))
}

fn bytes_of(argument: &OsStr) -> Vec<u8> {
    parse(argument.as_encoded_bytes())
}
