//! Indexes that pass between this program and one that knows only format 1 of a collection.

use serde_json::json;

use super::Collection;
use super::index::schema;
use super::internal::check::{rebuild, verify};
use crate::{Durability, ErrorKind, Layout, Options, Query, Result};

const NO_FAULTS: [&str; 0] = [];

fn in_both_layouts(test: impl Fn(&Collection) -> Result<()>) -> Result<()> {
    [Layout::SingleFile, Layout::FilePerTenant].into_iter().try_for_each(|layout| {
        let dir = tempfile::tempdir().expect("a directory can be made");
        let store = Options::new().layout(layout).durability(Durability::Buffered).open(&dir)?;
        test(&store.collection("things")?)
    })
}

/// Writes the rows that format 1 has for an index on `a.0` and the document "old", which is
/// `{"a":[5,{"0":1}]}`. The index has an entry for 5 and none for 1.
fn write_format_1(things: &Collection, unique: bool) -> Result<()> {
    let list = [&[1][..], &[2; 8], &9_u64.to_le_bytes(), &[1, 0, 0, 0]].concat();
    let index = [&[0, 0, 0, 0, 1, u8::from(unique), 3, 0][..], b"a.0"].concat();
    things.family.set("a", [list, index].concat())?;
    things.family.set("dold", [&1_u64.to_le_bytes()[..], br#"{"a":[5,{"0":1}]}"#].concat())?;
    let five = b"i\0\0\0\0\x03\xc0\x14\0\0\0\0\0\0\x01";
    if unique {
        things.family.set(five, b"\x07old")
    } else {
        things.family.set([&five[..], b"old"].concat(), [3, 3, 0])
    }
}

fn format(things: &Collection) -> Result<u8> {
    Ok(things.family.get(schema::KEY)?.expect("the collection has been written to")[0])
}

/// The ids of the documents with 1 at `a.0`, least first, and whether an index found them.
fn ones(things: &Collection) -> Result<(String, bool)> {
    let query = Query::new(&json!({"a.0": 1}))?.sort("a.0");
    let ids = things.find(&query)?.map(|found| Ok(found?.id().to_owned()));
    let ids = ids.collect::<Result<Vec<_>>>()?;
    assert_eq!((things.count(&query)?, verify(things)?), (ids.len(), Vec::new()));
    Ok((ids.join(" "), !things.explain(&query)?.indexes.is_empty()))
}

#[test]
fn an_index_of_positions_only_is_sound_and_unused_until_it_is_created_again() -> Result<()> {
    in_both_layouts(|things| {
        write_format_1(things, false)?;
        let rows = || things.family.iter().collect::<Result<Vec<_>>>();
        let before = rows()?;
        assert_eq!(ones(things)?, ("old".to_owned(), false));
        assert_eq!(rows()?, before);

        things.put("new", &json!({"a": [{"0": 1}]}))?;
        assert_eq!((ones(things)?, format(things)?), (("new old".to_owned(), false), 1));
        things.create_index("a.0")?;
        assert_eq!((ones(things)?, things.indexes()?.len()), (("new old".to_owned(), true), 1));
        Ok(())
    })
}

#[test]
fn a_unique_index_of_positions_only_stays_unique_whether_or_not_it_can_be_renewed() -> Result<()> {
    in_both_layouts(|things| {
        write_format_1(things, true)?;
        let refusal = |value| things.add(&json!({"a": [value]})).err().map(|error| error.kind());
        things.put("twin", &json!({"a": [1]}))?;
        things.create_unique_index("a.0")?;
        assert_eq!(rebuild(things)?, NO_FAULTS);
        assert_eq!((ones(things)?, format(things)?), (("old twin".to_owned(), false), 1));
        assert_eq!(refusal(5), Some(ErrorKind::AlreadyExists));

        things.delete("twin")?;
        things.create_index("a.0")?;
        assert_eq!((ones(things)?, things.indexes()?.len()), (("old".to_owned(), true), 1));
        assert_eq!(refusal(1), Some(ErrorKind::AlreadyExists));
        Ok(())
    })
}

#[test]
fn a_collection_has_format_2_only_while_format_1_would_keep_an_index_wrongly() -> Result<()> {
    in_both_layouts(|things| {
        things.create_index("a.0")?;
        things.put("apart", &json!({"a": [1, {"1": 1}]}))?;
        assert_eq!(format(things)?, 1);
        things.put("both", &json!({"a": [{"0": 1}]}))?;
        assert_eq!(format(things)?, 2);
        things.drop_index("a.0")?;
        assert_eq!(format(things)?, 1);
        things.create_index(".[a.b]")?;
        assert_eq!(format(things)?, 2);
        Ok(())
    })
}
