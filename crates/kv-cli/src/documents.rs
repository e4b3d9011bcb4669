//! `put`, `patch`, `index`, `find` and `export`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::import::check_document;
use data_bridge_kv::{Collection, Durability, ErrorKind, Options, Patch, Query};
use serde_json::value::RawValue;

use crate::cli::{Creation, Place};
use crate::output::{Negative, Output, note, on_one_line, spinner};
use crate::rows::{absent, id_of, read_input};

const MAX_DOCUMENT_MIB: usize = 16;

const FILTER_HELP: &str = r#"Filters:
  '{}'                                            every document
  '{"state": "AK"}'                               equal, or an array that holds it
  '{"properties.mag": {"$gte": 1, "$lt": 2}}'     also $eq, $ne, $gt, $lte
  '{"net": {"$in": ["ci", "nc"]}}'                also $nin
  '{"$or": [{"felt": null}, {"felt": 0}]}'        also $and; null matches a missing field too
  '{"alert": {"$exists": true, "$not": {"$eq": "green"}}}'"#;

#[derive(Debug, Args)]
pub struct Put {
    #[command(flatten)]
    place: Place,
    /// The document's id
    #[arg(allow_negative_numbers = true)]
    id: OsString,
    /// Any JSON value, or - to read it from standard input
    #[arg(allow_negative_numbers = true)]
    json: String,
    /// Let the document expire after this long, such as 500ms, 10s or 5m
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    creation: Creation,
}

#[derive(Debug, Args)]
pub struct Edit {
    #[command(flatten)]
    place: Place,
    /// The document's id
    #[arg(allow_negative_numbers = true)]
    id: OsString,
    /// An array is a JSON Patch (RFC 6902), an object a Merge Patch (RFC 7386); - reads standard input
    patch: String,
}

#[derive(Debug, Args)]
pub struct Index {
    #[command(flatten)]
    place: Place,
    /// A dotted path such as properties.mag. An array there is indexed by each element
    field: String,
    /// Refuse two documents the same value
    #[arg(long)]
    unique: bool,
    /// Drop the field's index instead
    #[arg(long, conflicts_with = "unique")]
    drop: bool,
}

#[derive(Debug, Args)]
#[command(after_help = FILTER_HELP)]
pub struct Find {
    #[command(flatten)]
    place: Place,
    /// MongoDB's query JSON, or - to read it from standard input
    filter: String,
    /// Sort by this dotted path; -FIELD puts the greatest first
    #[arg(long, value_name = "[-]FIELD", allow_hyphen_values = true)]
    sort: Option<String>,
    /// At most this many documents
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print only how many match
    #[arg(long)]
    count: bool,
    /// Print only how the query would be answered
    #[arg(long)]
    explain: bool,
}

pub fn put(options: Options, Put { place, id, json, ttl, creation }: Put) -> Result<()> {
    let (id, document) = (id_of(&id)?, json_argument("document", json)?);
    check_document(&id, document.get())?;
    place.with_new_store(creation.apply(options), |store| {
        let collection = store.tenant(&place.tenant)?.collection(&place.name)?;
        match ttl {
            Some(ttl) => collection.put_with_ttl(&id, &document, ttl)?,
            None => collection.put(&id, &document)?,
        };
        Ok(())
    })
}

pub fn patch(options: Options, Edit { place, id, patch }: Edit) -> Result<()> {
    let json = json_argument("patch", patch)?;
    ensure!(
        json.get().starts_with(['[', '{']),
        "a patch is an array of operations (RFC 6902) or an object to merge (RFC 7386)"
    );
    let patch =
        if json.get().starts_with('[') { Patch::operations(&json) } else { Patch::merge(&json) }?;
    place.with_store(options, |store| {
        let document = match place.collection(place.holder(store)?)?.patch(&id_of(&id)?, &patch) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(absent(&place, "document", &id))?
            }
            patched => patched?,
        };
        let mut output = Output::new();
        output.json(document.json())?;
        output.finish()
    })
}

pub fn index(options: Options, Index { place, field, unique, drop }: Index) -> Result<()> {
    place.with_store(options.durability(Durability::Buffered), |store| {
        let _spinner = spinner(if drop { "dropping" } else { "indexing" });
        if drop {
            let dropped = place.collection(place.named(store)?)?.drop_index(&field)?;
            ensure!(dropped, Negative(format!("{:?} has no index on {field:?}", place.name)));
        } else {
            let tenant = store.tenant(&place.tenant)?;
            let is_new = tenant.existing_collection(&place.name)?.is_none();
            let collection = tenant.collection(&place.name)?;
            if is_new {
                note(format!("created the empty collection {:?}", place.name));
            }
            if unique {
                collection.create_unique_index(&field)?
            } else {
                collection.create_index(&field)?
            }
        }
        Ok(store.sync()?)
    })
}

pub fn find(options: Options, args: Find) -> Result<()> {
    let query = Query::new(&json_argument("filter", args.filter)?)?;
    let query = match args.sort.as_deref().map(|field| (field, field.strip_prefix('-'))) {
        Some((_, Some(field))) => query.sort_descending(field),
        Some((field, None)) => query.sort(field),
        None => query,
    };
    let query = query.limit(args.limit.unwrap_or(usize::MAX));
    args.place.with_store(options, |store| {
        let collection = args.place.collection(args.place.named(store)?)?;
        if args.explain {
            Output::print(collection.explain(&query)?.to_string())
        } else if args.count {
            Output::print(collection.count(&query)?.to_string())
        } else {
            print_all(&collection, &query, Output::new())
        }
    })
}

pub fn export(options: Options, place: Place) -> Result<()> {
    place.with_store(options, |store| {
        let (collection, output) = (place.collection(place.named(store)?)?, Output::new());
        let _spinner = (!output.is_terminal).then(|| spinner("exporting"));
        print_all(&collection, &Query::all(), output)
    })
}

fn print_all(collection: &Collection, query: &Query, mut output: Output) -> Result<()> {
    for found in collection.find(query)? {
        output.json(&on_one_line(found?.json()))?;
    }
    output.finish()
}

fn json_argument(what: &str, argument: String) -> Result<Box<RawValue>> {
    let text = if argument == "-" {
        let bytes = read_input(MAX_DOCUMENT_MIB)?;
        let (encoding, mark_bytes) =
            encoding_rs::Encoding::for_bom(&bytes).unwrap_or((encoding_rs::UTF_8, 0));
        let text =
            encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_bytes..]);
        text.with_context(|| format!("the {what} is not valid {}", encoding.name()))?.into_owned()
    } else {
        argument
    };
    serde_json::from_str(&text).with_context(|| {
        format!(r#"the {what} is not valid JSON (in a shell, quote it like '{{"name": "Ada"}}')"#)
    })
}
