//! Builds and drops indexes while the collection is in use, a small transaction at a time.
//!
//! An index is first listed as building, so that every later write keeps it up. The documents that
//! were already there are then indexed, and only then do queries use it. Each step can be repeated,
//! so an interrupted build or drop is finished by running it again.

use std::ops::Bound;

use super::index::entry;
use super::index::schema::{self, Index, MAX_FIELDS, Paths, Schema, State};
use super::json::{invalid, names};
use super::record::DOCUMENTS;
use super::write::Writer;
use crate::api::FamilyCall;
use crate::{Error, ErrorKind, Result, Value};

const STEP_DOCUMENTS: usize = 1024;
const STEP_BYTES: usize = 256 << 10;

pub(super) fn create(on: FamilyCall<'_>, fields: &[impl AsRef<str>], unique: bool) -> Result<()> {
    let fields = &checked(fields)?[..];
    let to_build = edit(on, |schema| {
        let serving =
            || schema.live().filter(|index| *index.fields == *fields && index.unique >= unique);
        if serving().any(|index| index.state == State::Ready) {
            return Ok(None);
        }
        let begun = serving().find(|index| index.unique == unique).map(|index| index.id);
        Ok(Some(begun.unwrap_or_else(|| schema.add(fields, unique))))
    })?;
    if let Some(id) = to_build
        && let Err(cause) = complete(on, id)?
    {
        let message = format!("the index on {:?} was not made: {cause}", fields.join(", "));
        return Err(Error::new(cause.kind(), message));
    }
    renew(on, fields)?;
    purge(on)
}

/// The fields of an index, each in its one spelling.
pub(super) fn checked(fields: &[impl AsRef<str>]) -> Result<Paths> {
    if !(1..=MAX_FIELDS).contains(&fields.len()) {
        return Err(invalid(format!(
            "an index has 1 to {MAX_FIELDS} fields, and this has {}",
            fields.len()
        )));
    }
    let mut paths = Paths::new();
    for field in fields {
        let field = names::canonical(field.as_ref())?.into_owned();
        if field.starts_with('$') {
            return Err(invalid(format!(
                "{field:?} cannot be indexed: a filter reads it as an operator; write it as .{field}"
            )));
        }
        if paths.contains(&field) {
            return Err(invalid(format!(
                "an index names each field once, and this names {field:?} twice"
            )));
        }
        paths.push(field);
    }
    Ok(paths)
}

/// Builds a successor to the index on `fields`, if an earlier release has left that wanting.
fn renew(on: FamilyCall<'_>, fields: &[String]) -> Result<()> {
    let successor = edit(on, |schema| {
        let on_fields = || schema.live().filter(|index| *index.fields == *fields);
        let old = on_fields().find(|index| index.state == State::Ready && index.wants_renewal());
        let Some(unique) = old.map(|index| index.unique) else { return Ok(None) };
        let begun = on_fields().find(|index| index.unique == unique && !index.wants_renewal());
        let begun = begun.map(|index| index.id);
        Ok(Some(begun.unwrap_or_else(|| schema.add(fields, unique))))
    });
    // The caller asked for an index that exists, which must not fail for what the documents hold,
    // or for want of leave to write. The old one then stays, and refuses the duplicates that it sees.
    let refusal = match successor {
        Ok(Some(id)) => complete(on, id)?.err(),
        Err(cause) if matches!(cause.kind(), ErrorKind::ReadOnly | ErrorKind::QuotaExceeded) => {
            Some(cause)
        }
        successor => successor.map(|_| None)?,
    };
    if let Some(cause) = refusal {
        tracing::warn!("the index on {:?} was not renewed: {cause}", fields.join(", "));
    }
    Ok(())
}

/// Fills and publishes an index. If the documents themselves rule it out, trying again would not
/// finish it, so it is dropped, and the inner error says why.
fn complete(on: FamilyCall<'_>, id: u32) -> Result<Result<()>> {
    use ErrorKind::{AlreadyExists, InvalidInput, QuotaExceeded, TooLarge};
    match backfill(on, id) {
        Ok(()) => publish(on, id).map(Ok),
        Err(cause)
            if matches!(cause.kind(), AlreadyExists | InvalidInput | QuotaExceeded | TooLarge) =>
        {
            drop_where(on, |index| index.id == id)?;
            Ok(Err(cause))
        }
        Err(cause) => Err(cause),
    }
}

/// `false` if there is no index on just these fields.
pub(super) fn remove(on: FamilyCall<'_>, fields: &[impl AsRef<str>]) -> Result<bool> {
    let fields = Vec::from_iter(
        fields.iter().map(|it| names::canonical(it.as_ref()).unwrap_or(it.as_ref().into())),
    );
    drop_where(on, |index| index.fields[..] == fields[..])
}

/// Drops the indexes that `is_chosen` picks. Returns whether there were any.
fn drop_where(on: FamilyCall<'_>, is_chosen: impl Fn(&Index) -> bool) -> Result<bool> {
    let dropped = edit(on, |schema| Ok(mark_dropped(schema, &is_chosen)))?;
    purge(on)?;
    Ok(dropped)
}

pub(super) fn edit<T>(on: FamilyCall<'_>, change: impl Fn(&mut Schema) -> Result<T>) -> Result<T> {
    on.call.transaction(&on.family.tenant, |txn| {
        let before = Schema::load(txn, on.family)?;
        let mut schema = before.clone();
        let outcome = change(&mut schema)?;
        if schema != before {
            schema.save(txn, on.family)?;
        }
        Ok(outcome)
    })
}

fn mark_dropped(schema: &mut Schema, is_chosen: impl Fn(&Index) -> bool) -> bool {
    let live = schema.indexes.iter_mut().filter(|index| index.state != State::Dropped);
    live.filter(|index| is_chosen(index)).map(|index| index.state = State::Dropped).count() > 0
}

fn backfill(on: FamilyCall<'_>, id: u32) -> Result<()> {
    // Documents beyond today's last one are indexed by their writers, so the build cannot chase them.
    let last = on.family.range(DOCUMENTS[0]..DOCUMENTS[1]).next_back().transpose()?;
    let Some((last, _)) = last else { return Ok(()) };
    let mut from = Bound::Included(DOCUMENTS[0].to_vec());
    loop {
        let keys = next_step(on, (from, Bound::Included(last.to_vec())))?;
        let Some(reached) = keys.last() else { return Ok(()) };
        on.call.transaction(&on.family.tenant, |txn| {
            let mut writer = Writer::new(txn, on.family)?;
            let position = position_of(&writer.schema, id)?;
            keys.iter().try_for_each(|key| writer.backfill(position, key))
        })?;
        from = Bound::Excluded(reached.to_vec());
    }
}

fn next_step(on: FamilyCall<'_>, bounds: (Bound<Vec<u8>>, Bound<Vec<u8>>)) -> Result<Vec<Value>> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for found in on.family.range(bounds).take(STEP_DOCUMENTS) {
        let (key, row) = found?;
        bytes += key.len() + row.len();
        keys.push(key);
        if bytes >= STEP_BYTES {
            break;
        }
    }
    Ok(keys)
}

/// Makes the index ready. On its fields, it takes the place of a plain one if it is unique, and of
/// one that wants renewal and refuses no more than it does.
fn publish(on: FamilyCall<'_>, id: u32) -> Result<()> {
    edit(on, |schema| {
        let position = position_of(schema, id)?;
        schema.indexes[position].state = State::Ready;
        let new = schema.indexes[position].clone();
        mark_dropped(schema, |other| {
            let renews =
                other.wants_renewal() && !new.wants_renewal() && other.unique == new.unique;
            other.fields == new.fields && (renews || new.unique && !other.unique)
        });
        Ok(())
    })
}

fn position_of(schema: &Schema, id: u32) -> Result<usize> {
    let live = |index: &Index| index.id == id && index.state != State::Dropped;
    schema.indexes.iter().position(live).ok_or_else(|| {
        Error::new(
            ErrorKind::Conflict,
            "the index was dropped or replaced while it was being built",
        )
    })
}

/// Deletes the entries of dropped indexes, and then forgets them.
fn purge(on: FamilyCall<'_>) -> Result<()> {
    let schema = Schema::decode(on.get(schema::KEY)?)?;
    for dropped in schema.indexes.iter().filter(|index| index.state == State::Dropped) {
        on.delete_range(&crate::model::Bounds::of(entry::bounds(dropped.id)))?;
        edit(on, |schema| {
            schema.indexes.retain(|index| index.id != dropped.id);
            Ok(())
        })?;
    }
    Ok(())
}
