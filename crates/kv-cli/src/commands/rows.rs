//! `set`, `get`, `delete` and `scan`. All but `set` work on collections too.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::Options;

use crate::output::{Negative, Output};
use crate::place::{Creation, Named, Place};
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
    options: Options,
    Set { keyed: Keyed { place, key }, value, ttl, creation }: Set,
) -> Result<()> {
    let key = bytes_of(&key);
    ensure!(
        key.len() <= MAX_KEY_BYTES,
        "the key is {} bytes long and the limit is {MAX_KEY_BYTES}",
        key.len()
    );
    let value = if value == "-" { read_input(MAX_VALUE_MIB)? } else { bytes_of(&value) };
    place.with_new_store(creation.apply(options), |store| {
        let family = store.tenant(&place.tenant)?.family(&place.name)?;
        Ok(match ttl {
            Some(ttl) => family.set_with_ttl(&key, &value, ttl),
            None => family.set(&key, &value),
        }?)
    })
}

pub fn get(options: Options, Get { keyed: Keyed { place, key }, raw }: Get) -> Result<()> {
    place.with_store(options, |store| {
        let mut output = Output::new();
        match place.holder(store)? {
            Named::Family(family) => {
                let value =
                    family.get(bytes_of(&key))?.ok_or_else(|| absent(&place, "key", &key))?;
                if !raw {
                    return Output::print(&*print_alone(&value));
                }
                output.write(value)?;
            }
            Named::Collection(collection) => {
                let found = collection.document(&id_of(&key)?)?;
                let document = found.ok_or_else(|| absent(&place, "document", &key))?;
                if raw { output.write(document.json())? } else { output.json(document.json())? }
            }
        }
        output.finish()
    })
}

pub fn delete(options: Options, Keyed { place, key }: Keyed) -> Result<()> {
    place.with_store(options, |store| {
        match place.holder(store)? {
            Named::Family(family) => {
                ensure!(family.contains(bytes_of(&key))?, absent(&place, "key", &key));
                family.delete(bytes_of(&key))?;
            }
            Named::Collection(collection) => {
                ensure!(collection.delete(&id_of(&key)?)?, absent(&place, "document", &key));
            }
        }
        Ok(())
    })
}

pub fn scan(options: Options, Scan { place, prefix, limit }: Scan) -> Result<()> {
    let (prefix, limit) = (prefix.unwrap_or_default(), limit.unwrap_or(usize::MAX));
    place.with_store(options, |store| {
        let mut output = Output::new();
        match place.named(store)? {
            Named::Family(family) => {
                for row in family.prefix(bytes_of(&prefix)).take(limit) {
                    let (key, value) = row?;
                    [&*print(&key), "\t", &*print(&value), "\n"]
                        .iter()
                        .try_for_each(|part| output.write(part))?;
                }
            }
            Named::Collection(collection) => {
                for found in collection.prefix(&id_of(&prefix)?).take(limit) {
                    let document = found?;
                    output.write(&*print(document.id().as_bytes()))?;
                    output.write("\t")?;
                    output.json(&on_one_line(document.json()))?;
                }
            }
        }
        output.finish()
    })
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

pub fn absent(place: &Place, what: &str, key: &OsStr) -> Negative {
    Negative(format!("{:?} has no {what} {}", place.name, print(&bytes_of(key))))
}

fn bytes_of(argument: &OsStr) -> Vec<u8> {
    parse(argument.as_encoded_bytes())
}
