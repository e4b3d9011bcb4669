//! A collection's one row of metadata: its grant of versions and its indexes.
//!
//! Every write reads this row in its transaction, so a change to the indexes conflicts with the
//! writes in flight and none of them misses an index. Writes change the row only rarely.
//!
//! Its fields are little-endian: format `u8`, process `u64`, ceiling `u64`, next index id `u32`;
//! then for each index its id `u32`, state `u8`, flags `u8`, the field's length `u16` and the field.
//! A compound index goes on with the number of its other fields, `u8`, and each with its length.
//!
//! The row has format 3 while it lists a compound index. Otherwise it has format 2 only while it lists an index that a reader of format 1 would maintain
//! wrongly, which locks that reader out. A reader of format 1 also clears unknown flags before it
//! stores a document. That marks the index [`Reading::PositionOnly`], which is how it reads paths.

use kv_wal::envelope::Fields;
use serde::Serialize;
use smallvec::SmallVec;

use crate::document::json::names;
use crate::document::json::path::{self, Reading};
use crate::document::version::Grant;
use crate::{Error, ErrorKind, Family, Result, Transaction, Value};

/// It sorts before the documents, so that ascending ids append to a collection without indexes.
pub(crate) const KEY: &[u8] = b"a";
const LATEST_FORMAT: u8 = 3;
/// Of an index, or of a sort.
pub(crate) const MAX_FIELDS: usize = 8;

const UNIQUE: u8 = 1;
const HAS_SEVERAL: u8 = 2;
const HAS_LONG: u8 = 4;
const READS_BOTH: u8 = 8;
const HAS_FORKED: u8 = 16;
const LISTS_SEVERAL: u8 = 32;
const COMPOUND: u8 = 64;

/// The paths that an index covers, each in its one spelling.
pub(crate) type Paths = SmallVec<[String; 1]>;

/// One index of a collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IndexInfo {
    /// The dotted path that it covers. For a compound index, its paths with `", "` between them.
    pub field: String,
    /// The same paths, one by one.
    pub fields: Vec<String>,
    /// Whether two documents are refused the same value.
    pub unique: bool,
    /// False while it is being built, or if the build was interrupted; creating it again finishes
    /// it. Queries use only indexes that are ready.
    pub ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Writes maintain it; older documents may still lack their entries.
    Building,
    Ready,
    /// Nothing reads or writes it; its entries may not all be deleted yet.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Index {
    /// Never used twice in a collection.
    pub(crate) id: u32,
    pub(crate) fields: Paths,
    pub(crate) state: State,
    pub(crate) unique: bool,
    /// Some document has had more than one entry.
    pub(crate) has_several: bool,
    /// Each document that has several entries now also has one in a list of those. Only an index
    /// that had such a document under format 1 of the store lacks that list.
    pub(crate) lists_several: bool,
    /// Some value has been too long for an entry to hold whole.
    pub(crate) has_long: bool,
    /// How its entries were made. Writes and checks must read paths in the same way.
    pub(crate) reading: Reading,
    /// In some document, a part of the path has been both a position and a name.
    pub(crate) has_forked: bool,
}

impl Index {
    /// As [`IndexInfo::field`].
    pub(crate) fn name(&self) -> String {
        self.fields.join(", ")
    }

    /// Whether it may lack entries that a query needs, so that only a new index can serve one.
    pub(crate) fn is_outdated(&self) -> bool {
        self.reading == Reading::PositionOnly && self.fields.iter().any(|it| path::has_position(it))
    }

    /// Whether an index that was built now would serve queries better.
    pub(crate) fn wants_renewal(&self) -> bool {
        self.is_outdated() || !self.lists_several
    }

    pub(crate) fn serves_queries(&self) -> bool {
        self.state == State::Ready && !self.is_outdated()
    }

    /// The earliest format whose readers keep this index right.
    fn format(&self) -> u8 {
        match &self.fields[..] {
            [field] if !self.has_forked && names::is_plain(field) => 1,
            [_] => 2,
            _ => 3,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Schema {
    pub(crate) grant: Grant,
    next_index_id: u32,
    pub(crate) indexes: Vec<Index>,
}

impl Schema {
    /// `row` is absent until a collection's first write.
    pub(crate) fn decode(row: Option<Value>) -> Result<Schema> {
        let Some(row) = row else { return Ok(Schema::default()) };
        match row.split_first() {
            Some((&format, _)) if format > LATEST_FORMAT => Err(Error::new(
                ErrorKind::UnsupportedFormat,
                format!("the collection has format {format}; open it with a newer data-bridge-kv"),
            )),
            found => found.and_then(|(_, rest)| Schema::parse(Fields(rest))).ok_or_else(|| {
                let message = "the collection's list of indexes is damaged; repair the store";
                Error::new(ErrorKind::Corrupt, message)
            }),
        }
    }

    fn parse(mut fields: Fields) -> Option<Schema> {
        let (process, ceiling, next_index_id) = (fields.u64()?, fields.u64()?, fields.u32()?);
        let mut indexes = Vec::new();
        while !fields.0.is_empty() {
            let (id, [state, flags]) = (fields.u32()?, fields.array()?);
            let has = |flag: u8| flags & flag != 0;
            let mut paths = Paths::from_buf([read_path(&mut fields)?]);
            let [others] = if has(COMPOUND) { fields.array()? } else { [0] };
            for _ in 0..others {
                paths.push(read_path(&mut fields)?);
            }
            indexes.push(Index {
                id,
                fields: paths,
                state: *[State::Building, State::Ready, State::Dropped].get(usize::from(state))?,
                unique: has(UNIQUE),
                has_several: has(HAS_SEVERAL),
                lists_several: has(LISTS_SEVERAL) || !has(HAS_SEVERAL),
                has_long: has(HAS_LONG),
                reading: if has(READS_BOTH) { Reading::Both } else { Reading::PositionOnly },
                has_forked: has(HAS_FORKED),
            });
        }
        Some(Schema { grant: Grant { process, ceiling }, next_index_id, indexes })
    }

    pub(crate) fn load(txn: &mut Transaction, family: &Family) -> Result<Schema> {
        Schema::decode(txn.get(family, KEY)?)
    }

    pub(crate) fn save(&self, txn: &mut Transaction, family: &Family) -> Result<()> {
        let mut row = vec![self.live().map(Index::format).max().unwrap_or(1)];
        row.extend(self.grant.process.to_le_bytes());
        row.extend(self.grant.ceiling.to_le_bytes());
        row.extend(self.next_index_id.to_le_bytes());
        for index in &self.indexes {
            let flags = (u8::from(index.unique) * UNIQUE)
                | (u8::from(index.has_several) * HAS_SEVERAL)
                | (u8::from(index.has_long) * HAS_LONG)
                | (u8::from(index.reading == Reading::Both) * READS_BOTH)
                | (u8::from(index.has_forked) * HAS_FORKED)
                | (u8::from(index.has_several && index.lists_several) * LISTS_SEVERAL)
                | (u8::from(index.fields.len() > 1) * COMPOUND);
            row.extend(index.id.to_le_bytes());
            row.extend([index.state as u8, flags]);
            for (nth, field) in index.fields.iter().enumerate() {
                row.extend((nth == 1).then_some(index.fields.len() as u8 - 1));
                row.extend((field.len() as u16).to_le_bytes());
                row.extend(field.as_bytes());
            }
        }
        txn.set(family, KEY, row)
    }

    /// Lists a new index, still to be built, and returns its id.
    pub(crate) fn add(&mut self, fields: &[String], unique: bool) -> u32 {
        let id = self.next_index_id;
        self.next_index_id = id.wrapping_add(1);
        self.indexes.push(Index {
            id,
            fields: fields.into(),
            state: State::Building,
            unique,
            has_several: false,
            lists_several: true,
            has_long: false,
            reading: Reading::Both,
            has_forked: false,
        });
        id
    }

    /// The indexes that writes maintain.
    pub(crate) fn live(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.state != State::Dropped)
    }

    pub(crate) fn describe(&self) -> Vec<IndexInfo> {
        let describe = |index: &Index| IndexInfo {
            field: index.name(),
            fields: index.fields.to_vec(),
            unique: index.unique,
            ready: index.state == State::Ready,
        };
        let mut indexes: Vec<IndexInfo> = self.live().map(describe).collect();
        indexes.sort_by(|a, b| a.fields.cmp(&b.fields));
        indexes
    }
}

fn read_path(fields: &mut Fields) -> Option<String> {
    let bytes = usize::from(u16::from_le_bytes(fields.array()?));
    Some(str::from_utf8(fields.bytes(bytes)?).ok()?.to_owned())
}
