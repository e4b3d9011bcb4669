//! `put`, `patch`, `index`, `find` and `export`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::import::check_document;
use data_bridge_kv::{Collection, Documents, Durability, ErrorKind, Options, Patch, Query};
use serde_json::Value;
use serde_json::value::RawValue;

use super::rows::{absent, id_of, read_input};
use crate::messages::{note, spinner};
use crate::output::{Negative, Output};
use crate::place::{Creation, Place};
use crate::printed::on_one_line;
use crate::{dotted, with_id};

const MAX_DOCUMENT_MIB: usize = 16;

const FILTER_HELP: &str = r#"Filters:
  '{}'                                            every document
  '{"state": "AK"}'                               equal, or an array that holds it
  '{"properties.mag": {"$gte": 1, "$lt": 2}}'     also $eq, $ne, $gt, $lte
  '{".[Petal.Length]": 1.4}'                      a field with a dot in its name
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
    /// An array is a JSON Patch (RFC 6902), an object a Merge Patch (RFC 7396); - reads standard input
    patch: String,
}

#[derive(Debug, Args)]
pub struct Index {
    #[command(flatten)]
    place: Place,
    /// A dotted path such as properties.mag, or .[a.b] for a name with a dot. An array there is indexed by each element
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

#[derive(Debug, Args)]
pub struct Export {
    #[command(flatten)]
    place: Place,
    /// Print each line as {"id": ..., "document": ...}, which import --with-ids reads
    #[arg(long)]
    with_ids: bool,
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
        "a patch is an array of operations (RFC 6902) or an object to merge (RFC 7396)"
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
            note_dotted_names(&collection, |path| path == field);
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
    let filter = json_argument("filter", args.filter)?;
    let query = Query::new(&filter)?;
    let query = match args.sort.as_deref().map(|field| (field, field.strip_prefix('-'))) {
        Some((_, Some(field))) => query.sort_descending(field),
        Some((field, None)) => query.sort(field),
        None => query,
    };
    let query = query.limit(args.limit.unwrap_or(usize::MAX));
    args.place.with_store(options, |store| {
        let collection = args.place.collection(args.place.named(store)?)?;
        let sorted_by = args.sort.as_deref().map(|sort| sort.strip_prefix('-').unwrap_or(sort));
        let filter = serde_json::from_str(filter.get()).unwrap_or_default();
        note_dotted_names(&collection, |path| sorted_by == Some(path) || has_name(&filter, path));
        if args.explain {
            Output::print(collection.explain(&query)?.to_string())
        } else if args.count {
            Output::print(collection.count(&query)?.to_string())
        } else {
            print_all(collection.find(&query)?, false, Output::new()).map(drop)
        }
    })
}

pub fn export(options: Options, Export { place, with_ids }: Export) -> Result<()> {
    place.with_store(options, |store| {
        let (collection, output) = (place.collection(place.named(store)?)?, Output::new());
        let spinner = (!output.is_terminal).then(|| spinner("exporting"));
        let printed_any = print_all(collection.find(&Query::all())?, with_ids, output)?;
        drop(spinner);
        if printed_any && !with_ids {
            note("the ids are left out; to keep them, pass --with-ids to export and to import");
        }
        Ok(())
    })
}

/// Returns whether any document was printed.
fn print_all(documents: Documents, with_ids: bool, mut output: Output) -> Result<bool> {
    let mut printed_any = false;
    for found in documents {
        let document = found?;
        let json = on_one_line(document.json());
        output.json(&if with_ids { with_id::join(document.id(), &json).into() } else { json })?;
        printed_any = true;
    }
    output.finish().map(|()| printed_any)
}

/// Warns if the command uses a path such as `a.b`, while the first document has a field named `a.b`,
/// which that path does not reach.
fn note_dotted_names(collection: &Collection, is_used: impl Fn(&str) -> bool) {
    // Damage there is no reason to fail a command that may never read that document.
    let Some(Ok(first)) = collection.prefix("").next() else { return };
    for field in dotted::fields_in(first.json()).iter().filter(|field| is_used(&field.joined)) {
        note(format!("a dot in a plain path leads into an object; {}", field.advice()));
    }
}

/// Whether a condition of `filter` is on `path`.
fn has_name(filter: &Value, path: &str) -> bool {
    match filter {
        Value::Array(branches) => branches.iter().any(|branch| has_name(branch, path)),
        Value::Object(conditions) => conditions.iter().any(|(name, operand)| {
            name == path || name.starts_with('$') && has_name(operand, path)
        }),
        _ => false,
    }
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
