//! Documents: RedisJSON's commands at the root path, and our own for patches, queries and indexes.

use data_bridge_kv::{CollectionTransaction, Error, ErrorKind, Patch, Query, Ttl};
use serde_json::value::RawValue;

use super::failure::{Failure, Outcome, SYNTAX, check_reply_size, integer, quoted, refuse};
use super::keyspace::Keyspace;
use crate::resp::{Args, Replies};

fn text<'a>(word: &'a [u8], what: &str) -> Outcome<&'a str> {
    str::from_utf8(word).or_else(|_| refuse(format!("ERR the {what} is not UTF-8")))
}

fn json(word: &[u8]) -> Outcome<&RawValue> {
    serde_json::from_str(text(word, "JSON")?)
        .or_else(|error| refuse(format!("ERR invalid JSON: {error}")))
}

/// Whether the path is JSONPath's `$`, whose results come in an array, rather than the older `.`.
fn root(path: &[u8]) -> Outcome<bool> {
    match path {
        b"$" => Ok(true),
        b"." => Ok(false),
        _ => refuse(format!(
            "ERR only the root path ($ or .) is supported, not '{}'; change a part with JSON.MERGE or DBKV.PATCH",
            quoted(path)
        )),
    }
}

/// A collection refuses a change before it writes any of it, so the rest of an `EXEC` can go on.
fn refused(error: Error) -> Failure {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::AlreadyExists | ErrorKind::NotFound => {
            Failure::Refused(format!("ERR {error}").into())
        }
        _ => Failure::Store(error),
    }
}

fn change<T>(
    keys: &mut Keyspace,
    key: &[u8],
    apply: impl FnOnce(CollectionTransaction, &str) -> Outcome<T>,
) -> Outcome<T> {
    let (documents, txn, id) = keys.place_for_document(key)?;
    let result = apply(txn.collection(documents), id)?;
    keys.touch(key);
    Ok(result)
}

pub fn get(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    // Some clients always send NOESCAPE, which has no effect.
    let mut paths = args.from(2).filter(|word| !word.eq_ignore_ascii_case(b"noescape"));
    let in_array = paths.next().map_or(Ok(false), root)?;
    if paths.next().is_some() {
        return refuse("ERR JSON.GET takes one path and no formatting options");
    }
    match keys.document(&args[1])? {
        Some(document) if in_array => out.bulk(format!("[{}]", document.json())),
        Some(document) => out.bulk(document.json()),
        None => out.null(),
    }
    Ok(())
}

pub fn set(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let only_if_exists = match args.len() {
        4 => None,
        5 if args.is(4, "nx") || args.is(4, "xx") => Some(args.is(4, "xx")),
        _ => return Err(SYNTAX),
    };
    root(&args[2])?;
    let (key, value) = (&args[1], json(&args[3])?);
    let exists = keys.document(key)?.is_some();
    if only_if_exists.is_some_and(|wanted| wanted != exists) {
        out.null();
        return Ok(());
    }
    change(keys, key, |mut documents, id| {
        match documents.ttl(id)? {
            Some(Ttl::In(left)) => documents.put_with_ttl(id, value, left),
            _ => documents.put(id, value),
        }
        .map_err(refused)
    })?;
    out.ok();
    Ok(())
}

pub fn delete(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    if args.len() > 3 {
        return Err(SYNTAX);
    }
    args.get(2).map(root).transpose()?;
    let deleted = keys.document(&args[1])?.is_some() && keys.delete(&args[1])?;
    out.integer(u8::from(deleted));
    Ok(())
}

pub fn merge(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    root(&args[2])?;
    let patch = Patch::merge(json(&args[3])?).map_err(refused)?;
    let exists = keys.document(&args[1])?.is_some();
    change(keys, &args[1], |mut documents, id| {
        if exists {
            return documents.patch(id, &patch).map_err(refused);
        }
        // Two writes: a failure of the second must undo the first, so it ends the transaction.
        documents.put(id, &()).map_err(refused)?;
        Ok(documents.patch(id, &patch)?)
    })?;
    out.ok();
    Ok(())
}

/// `DBKV.PATCH key patch`: an array is RFC 6902, anything else RFC 7396. Replies with the result.
pub fn patch(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let given = json(&args[2])?;
    let parse = if given.get().starts_with('[') { Patch::operations } else { Patch::merge };
    let patch = parse(given).map_err(refused)?;
    if keys.document(&args[1])?.is_none() {
        return refuse("ERR no such key");
    }
    let patched =
        change(keys, &args[1], |mut stored, id| stored.patch(id, &patch).map_err(refused));
    out.bulk(patched?.json());
    Ok(())
}

/// `DBKV.FIND filter [SORT [-]field] [LIMIT n] [COUNT]`: pairs of key and document, or their number.
pub fn find(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (mut query, mut only_count) = (Query::parse(text(&args[1], "filter")?)?, false);
    let mut words = args.from(2);
    while let Some(word) = words.next() {
        if word.eq_ignore_ascii_case(b"count") {
            only_count = true;
        } else if word.eq_ignore_ascii_case(b"limit") {
            query = query
                .limit(usize::try_from(integer(words.next().ok_or(SYNTAX)?)?).map_err(|_| SYNTAX)?);
        } else if word.eq_ignore_ascii_case(b"sort") {
            let field = text(words.next().ok_or(SYNTAX)?, "field")?;
            query = match field.strip_prefix('-') {
                Some(field) => query.sort_descending(field),
                None => query.sort(field),
            };
        } else {
            return Err(SYNTAX);
        }
    }
    if only_count {
        out.integer(keys.documents.map_or(Ok(0), |documents| documents.count(&query))?);
        return Ok(());
    }
    let (mut pairs, mut count) = (out.sibling(), 0);
    let found = keys.documents.map(|documents| documents.find(&query)).transpose()?;
    for document in found.into_iter().flatten() {
        let document = document?;
        pairs.array(2);
        pairs.bulk(document.id());
        pairs.bulk(document.json());
        check_reply_size(&pairs)?;
        count += 1;
    }
    out.array(count);
    out.append(&pairs);
    Ok(())
}

/// `DBKV.INDEX field [UNIQUE | DROP]`.
pub fn index(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let field = text(&args[1], "field")?;
    let Some(documents) = keys.documents else {
        return refuse("ERR this database has no documents");
    };
    match args.len() {
        2 => documents.create_index(field)?,
        3 if args.is(2, "unique") => documents.create_unique_index(field)?,
        3 if args.is(2, "drop") => {
            out.integer(u8::from(documents.drop_index(field)?));
            return Ok(());
        }
        _ => return Err(SYNTAX),
    }
    out.ok();
    Ok(())
}
