//! Internal: checks a collection's indexes against its documents, and rebuilds them from the documents.

use std::collections::BTreeMap;

use crate::document::handles::Collection;
use crate::document::index::entry::{self, ENTRIES};
use crate::document::index::schema::{self, Index, Schema, State};
use crate::document::record::{self, DOCUMENTS, Document};
use crate::document::{index_build, json};
use crate::{ErrorKind, Family, Result, Snapshot};

/// Faults of one kind: how many, and the first document that has one.
#[derive(Default)]
struct Faults(BTreeMap<String, (u64, String)>);

impl Faults {
    fn note(&mut self, fault: String, id: &[u8]) {
        let first = || (0, String::from_utf8_lossy(id).into_owned());
        self.0.entry(fault).or_insert_with(first).0 += 1;
    }
}

/// What is wrong between a collection's documents, indexes and versions, a sentence for each kind
/// of fault. It reads one snapshot, so the collection may be in use.
pub fn verify(collection: &Collection) -> Result<Vec<String>> {
    let (snapshot, family) = (collection.tenant().snapshot()?, &collection.family);
    let schema = Schema::decode(snapshot.get(family, schema::KEY)?)?;
    let mut confirmed: Vec<(&Index, u64)> = schema.live().map(|index| (index, 0)).collect();
    let mut faults = Faults::default();
    for found in snapshot.range(family, DOCUMENTS[0]..DOCUMENTS[1]) {
        let (key, row) = found?;
        let id = record::id_in(&key);
        let Some(document) = readable(id, &row) else {
            faults.note("documents that are not valid JSON".to_owned(), id);
            continue;
        };
        if !schema.grant.covers(document.version()) {
            faults.note("documents whose version could be used again".to_owned(), id);
        }
        for (index, count) in &mut confirmed {
            let (present, expected) = entries_present(&snapshot, family, index, &key, &row)?;
            *count += present;
            if present < expected && index.state == State::Ready {
                faults.note(format!("documents missing from the index on {:?}", index.name()), id);
            }
        }
    }
    let describe = |(fault, (count, id))| format!("{fault}: {count}, the first {id:?}");
    let mut problems: Vec<String> = faults.0.into_iter().map(describe).collect();

    // Every entry that a document accounts for has been counted, so any more are strays.
    for (index, count) in confirmed {
        let mut entries = snapshot.range(family, entry::bounds(index.id));
        let strays =
            entries.try_fold(0_u64, |held, found| found.map(|_| held + 1))?.saturating_sub(count);
        if strays > 0 {
            let field = index.name();
            problems.push(format!(
                "entries of the index on {field:?} that match no document: {strays}"
            ));
        }
    }
    Ok(problems)
}

fn readable(id: &[u8], row: &[u8]) -> Option<Document> {
    Document::new(id, row).ok().filter(|document| json::parse("document", document.json()).is_ok())
}

/// How many of a document's entries the index holds just as they should be, and out of how many.
fn entries_present(
    snapshot: &Snapshot,
    family: &Family,
    index: &Index,
    key: &[u8],
    row: &[u8],
) -> Result<(u64, u64)> {
    let ttl = snapshot.ttl(family, key)?;
    let entries = match entry::entries(index, record::id_in(key), record::json_in(row)) {
        // An interrupted build had not reached the document that would have ended it.
        Err(_) if index.state == State::Building => return Ok((0, 0)),
        entries => entries?,
    };
    let mut present = 0;
    for entry in &entries {
        let same_row = snapshot.get(family, &entry.key)?.is_some_and(|held| *held == *entry.row);
        present += u64::from(same_row && snapshot.ttl(family, &entry.key)? == ttl);
    }
    Ok((present, entries.len() as u64))
}

/// Makes the indexes and the grant of versions agree with whatever documents are left, in a
/// collection that nobody else is using. Returns what could not be restored, a sentence each.
pub fn rebuild(collection: &Collection) -> Result<Vec<String>> {
    let family = &collection.family;
    let mut losses = Vec::new();
    let stored = family.get(schema::KEY)?;
    let is_lost = match Schema::decode(stored.clone()) {
        Err(cause) if cause.kind() == ErrorKind::Corrupt => {
            family.delete(schema::KEY).map(|()| true)?
        }
        decoded => decoded.map(|_| stored.is_none())?,
    };
    if is_lost && family.iter().next().is_some() {
        losses.push("the list of its indexes was lost; create them again".to_owned());
    }

    let mut greatest = None;
    for found in family.range(DOCUMENTS[0]..DOCUMENTS[1]) {
        let (key, row) = found?;
        if let Some(document) = readable(record::id_in(&key), &row) {
            greatest = greatest.max(Some(document.version()));
        } else {
            family.delete(&key)?;
            let id = String::from_utf8_lossy(record::id_in(&key));
            losses.push(format!("document {id:?} was not valid JSON and was deleted"));
        }
    }
    // The indexes stay listed as building throughout, so an interrupted rebuild forgets none.
    let indexes = index_build::edit(family.blocking(), |schema| {
        greatest.iter().for_each(|&version| schema.grant.raise_above(version));
        schema.indexes.retain(|index| index.state != State::Dropped);
        schema.indexes.iter_mut().for_each(|index| index.state = State::Building);
        Ok(schema.describe())
    })?;
    family.delete_range(ENTRIES[0]..ENTRIES[1])?;
    for index in indexes {
        match index_build::create(family.blocking(), &index.fields, index.unique) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                index_build::create(family.blocking(), &index.fields, false)?;
                losses.push(format!("{cause}; a plain index takes its place"));
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::TooLarge) => {
                losses.push(cause.to_string());
            }
            outcome => outcome?,
        }
    }
    Ok(losses)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Query, Store};

    fn people() -> Result<Collection> {
        let people = Store::in_memory()?.collection("people")?;
        people.create_unique_index("email")?;
        people.create_index("tags")?;
        for id in ["a", "b", "c"] {
            people.put(id, &json!({"email": id, "tags": ["all", id]}))?;
        }
        assert_eq!(verify(&people)?, [""; 0]);
        Ok(people)
    }

    #[test]
    fn the_loss_of_any_one_row_is_found_and_rebuilding_mends_it() -> Result<()> {
        let rows = people()?.family.iter().count();
        assert_eq!(rows, 3 + 3 + 9 + 1);
        for lost in 0..rows {
            let people = people()?;
            let (key, _) = people.family.iter().nth(lost).expect("the row exists")?;
            people.family.delete(&key)?;
            assert_ne!(verify(&people)?, [""; 0], "row {lost}");

            let losses = rebuild(&people)?;
            assert_eq!(verify(&people)?, [""; 0], "row {lost}");
            assert_eq!(losses.len(), usize::from(*key == *schema::KEY));
            let left = if key.starts_with(DOCUMENTS[0]) { 2 } else { 3 };
            assert_eq!(people.count(&Query::new(&json!({"tags": "all"}))?)?, left);
        }
        Ok(())
    }

    #[test]
    fn an_entry_that_would_expire_before_its_document_is_found() -> Result<()> {
        let people = people()?;
        let (key, _) = people.family.prefix(ENTRIES[0]).next().expect("an entry exists")?;
        people.family.expire(key, std::time::Duration::from_secs(3600))?;
        assert_eq!(
            verify(&people)?[0],
            r#"documents missing from the index on "email": 1, the first "a""#
        );
        Ok(())
    }

    #[test]
    fn a_unique_index_that_the_documents_break_is_rebuilt_as_a_plain_one() -> Result<()> {
        let people = people()?;
        people
            .family
            .set(record::key(b"twin"), people.family.get(record::key(b"a"))?.expect("a exists"))?;
        assert!(rebuild(&people)?[0].contains("a plain index takes its place"));
        assert_eq!(people.count(&Query::new(&json!({"email": "a"}))?)?, 2);
        assert!(people.indexes()?.iter().all(|index| index.ready && !index.unique));
        Ok(())
    }

    #[test]
    fn a_half_built_index_is_not_used_and_creating_it_again_finishes_it() -> Result<()> {
        let people = people()?;
        people.put("a", &json!({"age": 1}))?;
        index_build::edit(people.family.blocking(), |schema| {
            Ok(schema.add(&["age".to_owned()], true))
        })?;
        people.put("b", &json!({"age": 1}))?;
        // This must leave the claim of "b" alone, though "a" had the same value.
        people.put("a", &json!({"age": 2}))?;
        assert_eq!(
            people.put("c", &json!({"age": 1})).unwrap_err().kind(),
            ErrorKind::AlreadyExists
        );

        let query = Query::new(&json!({"age": null}))?;
        assert_eq!((people.count(&query)?, people.explain(&query)?.indexes.len()), (1, 0));
        assert!(!people.indexes()?[0].ready && verify(&people)?.is_empty());
        people.create_unique_index("age")?;
        assert_eq!((people.count(&query)?, people.explain(&query)?.indexes.len()), (1, 1));
        assert_eq!(verify(&people)?, [""; 0]);
        Ok(())
    }
}
