//! `put`, `patch`, `index`, `find` and `export`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::import::{check_document, check_index, split_paths};
use data_bridge_kv::internal::request::{self, Bytes, Target, Wanted};
use data_bridge_kv::{ErrorKind, PageCursor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::rows::{absent, id_of, read_input};
use crate::access::Access;
use crate::messages::{note, spinner};
use crate::output::{Negative, Output};
use crate::place::{Creation, Kind, Place};
use crate::printed::on_one_line;
use crate::{dotted, with_id};

const MAX_DOCUMENT_MIB: usize = 16;

const FILTER_HELP: &str = r#"Filters:
  '{}'                                            every document
  '{"state": "AK"}'                               equal, or an array that holds it
  '{"properties.mag": {"$gte": 1, "$lt": 2}}'     also $eq, $ne, $gt, $lte
  '{".[Petal.Length]": 1.4}'                      a field with a dot in its name
  '{"net": {"$in": ["ci", "nc"]}}'                also $nin
  '{"tags": {"$all": ["a", "b"], "$size": 2}}'    tests of an array
  '{"items": {"$elemMatch": {"n": 2, "at": 1}}}'  one element meets all of these
  '{"name": {"$regex": "^san ", "$options": "i"}}'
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
    /// A dotted path such as properties.mag, or .[a.b] for a name with a dot. An array there is indexed by each element. Up to 8 fields make one compound index
    #[arg(required = true, value_name = "FIELD")]
    fields: Vec<String>,
    /// Refuse two documents the same values
    #[arg(long)]
    unique: bool,
    /// Drop the index instead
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
    /// Sort by this dotted path; -FIELD puts the greatest first. Each further --sort orders the ties
    #[arg(long, value_name = "[-]FIELD", allow_hyphen_values = true)]
    sort: Vec<String>,
    /// Print only these fields of each document
    #[arg(long, value_name = "A,B.C")]
    fields: Option<String>,
    /// At most this many documents. If more match, a note gives the cursor to them
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on after the page that gave this cursor
    #[arg(long, value_name = "CURSOR")]
    after: Option<PageCursor>,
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

pub fn put(access: Access, Put { place, id, json, ttl, creation }: Put) -> Result<()> {
    let (id, json) = (id_of(&id)?, json_argument("document", json)?);
    check_document(&id, &json)?;
    let put = request::Put { target: place.target(), id, json, ttl };
    place.with_new_store(creation.apply(access), |store| Ok(store.ask(put)?))
}

pub fn patch(access: Access, Edit { place, id, patch }: Edit) -> Result<()> {
    let patch = json_argument("patch", patch)?;
    ensure!(
        patch.starts_with(['[', '{']),
        "a patch is an array of operations (RFC 6902) or an object to merge (RFC 7396)"
    );
    let edit = request::Edit { target: place.target(), id: id_of(&id)?, patch };
    edit.parse()?;
    access.writing_to(&place.tenant).run(&place.dir, |store| {
        place.collection(place.holder(store)?)?;
        let document = match store.ask(edit) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(absent(&place, Kind::Collection, &id))?
            }
            patched => patched?,
        };
        let mut output = Output::new();
        output.json(&document)?;
        output.finish()
    })
}

pub fn index(access: Access, Index { place, fields, unique, drop }: Index) -> Result<()> {
    if !drop {
        check_index(&fields)?;
    }
    access.buffered().writing_to(&place.tenant).run(&place.dir, |store| {
        let _spinner = spinner(if drop { "dropping" } else { "indexing" });
        if drop {
            let target = place.collection(place.kind(store)?)?;
            let absent =
                Negative(format!("{:?} has no index on {:?}", place.name, fields.join(", ")));
            ensure!(store.ask(request::DropIndex { target, fields })?, absent);
            return Ok(());
        }
        if store.ask(request::CreateCollection { target: place.target() })? {
            note(format!("created the empty collection {:?}", place.name));
        }
        note_dotted_names(store, place.target(), |path| fields.iter().any(|field| field == path));
        Ok(store.ask(request::Index { target: place.target(), fields, unique })?)
    })
}

pub fn find(
    access: Access,
    Find { place, filter, sort, fields, limit, after, count, explain }: Find,
) -> Result<()> {
    let wanted = match (explain, count) {
        (true, _) => Wanted::Explanation,
        (_, true) => Wanted::Count,
        _ => Wanted::Documents,
    };
    let (filter, limit) = (json_argument("filter", filter)?, limit.unwrap_or(usize::MAX));
    let fields = fields.as_deref().map(split_paths);
    let find =
        request::Find { target: place.target(), filter, sorts: sort, fields, after, limit, wanted };
    find.parse()?;
    access.run(&place.dir, |store| {
        let target = place.collection(place.kind(store)?)?;
        let sorted_by = find.sorts.iter().map(|sort| sort.strip_prefix('-').unwrap_or(sort));
        let named =
            Vec::from_iter(sorted_by.chain(find.fields.iter().flatten().map(String::as_str)));
        let filter = serde_json::from_str(&find.filter).unwrap_or_default();
        note_dotted_names(store, target, |path| named.contains(&path) || has_name(&filter, path));
        match wanted {
            Wanted::Documents => print_all(store, find, false, Output::new()).map(drop),
            _ => Output::print(store.ask(find)?.unwrap_or_default()),
        }
    })
}

pub fn export(access: Access, Export { place, with_ids }: Export) -> Result<()> {
    access.run(&place.dir, |store| {
        let (target, output) = (place.collection(place.kind(store)?)?, Output::new());
        let spinner = (!output.is_terminal).then(|| spinner("exporting"));
        let printed_any = print_all(store, request::Find::all(target), with_ids, output)?;
        drop(spinner);
        if printed_any && !with_ids {
            note("the ids are left out; to keep them, pass --with-ids to export and to import");
        }
        Ok(())
    })
}

/// Returns whether any document was printed.
fn print_all(
    store: &Session,
    find: request::Find,
    with_ids: bool,
    mut output: Output,
) -> Result<bool> {
    let mut printed_any = false;
    let next = store.ask_for_rows(find, |id, json| {
        let json = on_one_line(str::from_utf8(json)?);
        printed_any = true;
        output.json(&if with_ids { with_id::join(str::from_utf8(id)?, &json).into() } else { json })
    })?;
    output.finish()?;
    next.iter()
        .for_each(|cursor| note(format!("more documents match; go on with --after {cursor}")));
    Ok(printed_any)
}

/// Warns if the command uses a path such as `a.b`, while the first document has a field named `a.b`,
/// which that path does not reach.
fn note_dotted_names(store: &Session, target: Target, is_used: impl Fn(&str) -> bool) {
    let first = request::Scan { target, prefix: Bytes::default(), limit: 1, backwards: false };
    // Damage there is no reason to fail a command that may never read that document.
    let _ = store.ask_for_rows(first, |_, json| -> Result<()> {
        for field in
            dotted::fields_in(str::from_utf8(json)?).iter().filter(|it| is_used(&it.joined))
        {
            note(format!("a dot in a plain path leads into an object; {}", field.advice()));
        }
        Ok(())
    });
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

fn json_argument(what: &str, argument: String) -> Result<String> {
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
    let json = serde_json::from_str::<&RawValue>(&text).map(RawValue::to_string);
    json.with_context(|| {
        format!(r#"the {what} is not valid JSON (in a shell, quote it like '{{"name": "Ada"}}')"#)
    })
}
