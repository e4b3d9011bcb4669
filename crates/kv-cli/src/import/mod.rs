//! `import`: reads the whole file once to check it and again to write it, in bounded memory.

mod cells;
mod columns;
mod encoding;
mod header;
mod input;
mod json;
mod records;
mod repeats;
mod table;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use data_bridge_kv::internal::import::{Load, check_document, claims};
use data_bridge_kv::{Collection, Durability, ErrorKind, Options, Store};
use encoding_rs::Encoding;

use crate::cli::{Creation, Place};
use crate::output::{counted, note};
use input::Input;
use records::{Format, Record, Records};
use repeats::Repeats;

/// How much is written in one transaction.
const LOAD_BYTES: usize = 128 << 10;
const DOCUMENT_OVERHEAD_BYTES: usize = 256;

/// The library's limit on a document, and so on what is read in search of the end of one.
const MAX_RECORD_BYTES: usize = 16 << 20;

const IMPORT_HELP: &str = "\
The whole file is checked before anything is written, so a bad row or a repeated key leaves the
collection as it was. The format, encoding and delimiter are recognised; where a file is ambiguous,
the message names the flag that settles it.";

#[derive(Debug, Args)]
#[command(after_help = IMPORT_HELP)]
pub struct Import {
    #[command(flatten)]
    place: Place,
    /// The file, or - for standard input
    file: PathBuf,
    /// The field or column that holds each document's id [default: ids are generated, in file order]
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
    /// Replace documents whose ids are already in the collection
    #[arg(long, requires = "key")]
    replace: bool,
    /// What the file holds
    #[arg(long)]
    format: Option<Format>,
    /// Its encoding, such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = encoding::by_name)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    creation: Creation,
    #[command(flatten)]
    table: table::Flags,
}

pub fn run(options: Options, args: Import) -> Result<()> {
    let place = &args.place;
    place.check_names()?;
    let options = args.creation.apply(options).durability(Durability::Buffered);
    let input = Input::open(&args.file, args.encoding);
    let refused = || format!("nothing was imported from {}", input::name_of(&args.file));
    let records = input.and_then(|input| Records::new(input, &args)).with_context(refused)?;

    let existing = match options.clone().open(&place.dir) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let collection =
        existing.as_ref().map(|store| existing_collection(store, place)).transpose()?;
    check(&records, collection.flatten().as_ref(), args.replace).with_context(refused)?;

    let store = existing.map_or_else(|| options.create(true).open(&place.dir), Ok)?;
    let collection = store.tenant(&place.tenant)?.collection(&place.name)?;
    let mut written = 0;
    write(&records, &collection, &mut written)
        .with_context(|| format!("the import stopped after {}", counted(written, "document")))?;
    store.sync()?;
    store.close()?;
    note(format!("imported {} into {:?}", counted(written, "document"), place.name));
    Ok(())
}

fn existing_collection(store: &Store, place: &Place) -> Result<Option<Collection>> {
    let Some(tenant) = store.existing_tenant(&place.tenant)? else { return Ok(None) };
    Ok(tenant.existing_collection(&place.name)?)
}

/// Fails for the first record that could not be written.
fn check(records: &Records, collection: Option<&Collection>, replace: bool) -> Result<()> {
    let mut repeats = Repeats::default();
    let mut ordinal = 0;
    records.each("checking", |record| {
        ordinal += 1;
        check_document(record.id.unwrap_or_default(), record.json)?;
        if let (Some(id), Some(collection)) = (record.id, collection)
            && !replace
            && collection.ttl(id)?.is_some()
        {
            bail!("the key {id:?} is already in the collection; pass --replace to overwrite it");
        }
        distinct_parts(record, collection, |fingerprint, _| repeats.add(fingerprint, ordinal))
    })?;
    let Some(repeat) = repeats.first()? else { return Ok(()) };

    // Only fingerprints were kept, so the words for the message take another reading.
    let (mut ordinal, mut earlier) = (0, String::new());
    records.each("checking", |record| {
        ordinal += 1;
        if ordinal == repeat.earlier {
            earlier = record.at.to_string();
        } else if ordinal == repeat.later {
            distinct_parts(record, collection, |fingerprint, describe| {
                if fingerprint == repeat.fingerprint {
                    bail!("{} is a duplicate of the one on {earlier}", describe());
                }
                Ok(())
            })?;
        }
        Ok(())
    })?;
    bail!("the file changed while it was being read")
}

/// Visits what no other record may share: the id, and the values of unique fields.
fn distinct_parts(
    record: &Record,
    collection: Option<&Collection>,
    mut visit: impl FnMut(u128, &dyn Fn() -> String) -> Result<()>,
) -> Result<()> {
    use xxhash_rust::xxh3::xxh3_128_with_seed as fingerprint;
    if let Some(id) = record.id {
        visit(fingerprint(id.as_bytes(), 1), &|| format!("the key {id:?}"))?;
    }
    if let Some(collection) = collection {
        for claim in claims(collection, record.id, record.json)? {
            visit(fingerprint(&claim.key, 2), &|| claim.description.clone())?;
        }
    }
    Ok(())
}

fn write(records: &Records, collection: &Collection, written: &mut u64) -> Result<()> {
    let (mut load, mut load_bytes) = (Load::default(), 0);
    records.each("writing", |record| {
        load.push(record.id, record.json)?;
        load_bytes += record.json.len() + record.id.map_or(0, str::len) + DOCUMENT_OVERHEAD_BYTES;
        if load_bytes >= LOAD_BYTES {
            load_bytes = 0;
            *written += load.commit(collection)? as u64;
        }
        Ok(())
    })?;
    *written += load.commit(collection)? as u64;
    Ok(())
}
