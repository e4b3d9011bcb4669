//! A log record as a feed keeps it: its sequence, the families of its tables, and its operations.
//!
//! It can be read without the catalog, which may have changed since. Numbers are LEB128.

use super::catalog::{DOCUMENT_PREFIX, Listing};
use super::op::{Op, put_bytes, put_number, take_bytes};
use super::{Kind, Seq, TableId};
use leb128::read::unsigned as read_number;
use smallvec::SmallVec;

/// A table, and the family that it was of.
pub(crate) type Named<'a> = (TableId, Kind, &'a str);

#[derive(Debug)]
pub(crate) struct Kept<'a> {
    pub seq: Seq,
    /// In the order of their ids, each once. The catalog is not among them.
    pub tables: SmallVec<[Named<'a>; 2]>,
    pub ops: &'a [u8],
}

impl<'a> Kept<'a> {
    #[inline]
    pub fn new(seq: Seq, tables: impl Iterator<Item = Named<'a>>, ops: &'a [u8]) -> Kept<'a> {
        let mut kept = Kept { seq, tables: SmallVec::new(), ops };
        for table in tables.filter(|(id, ..)| *id != TableId::CATALOG) {
            if let Err(at) = kept.tables.binary_search_by_key(&table.0, |(id, ..)| *id) {
                kept.tables.insert(at, table);
            }
        }
        kept
    }

    pub fn family_of(&self, table: TableId) -> Option<(Kind, &'a str)> {
        let (_, kind, name) =
            self.tables[self.tables.binary_search_by_key(&table, |(id, ..)| *id).ok()?];
        Some((kind, name))
    }

    /// Whether a watcher could see any of it. The rows of indexes and of internal families are no changes.
    #[inline]
    pub fn has_change(&self) -> bool {
        let mut rest = self.ops;
        let is_change = |op: Op<'_>| match (op, self.family_of(op.table())) {
            (Op::Put(_, row), Some((Kind::Collection, _))) => row.key.starts_with(DOCUMENT_PREFIX),
            _ => op.table() == TableId::CATALOG,
        };
        self.tables.iter().any(|(_, kind, _)| *kind == Kind::Bytes)
            || std::iter::from_fn(|| Op::decode(&mut rest)).any(is_change)
    }

    /// Whether a copy of its tenant needs it: it writes, makes, clears or drops a family of the tenant's data.
    pub fn is_tenants_data(&self) -> bool {
        let lists_one = || match Op::decode(&mut &*self.ops) {
            Some(Op::Put(TableId::CATALOG, row)) => Listing::family_in(row.key)
                .is_some_and(|(_, kind, name)| kind.is_tenants_data(name)),
            _ => false,
        };
        self.tables.iter().any(|(_, kind, name)| kind.is_tenants_data(name)) || lists_one()
    }

    /// The most that it can take when it is encoded.
    #[inline]
    pub fn most_bytes(&self) -> usize {
        20 + self.ops.len() + self.tables.iter().map(|(_, _, name)| 12 + name.len()).sum::<usize>()
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.seq.0);
        put_number(out, self.tables.len() as u64);
        for (id, kind, name) in &self.tables {
            put_number(out, id.0);
            out.extend([*kind as u8, name.len() as u8]);
            out.extend_from_slice(name.as_bytes());
        }
        put_bytes(out, self.ops);
    }

    /// Takes one record off the front. `None` if the bytes are not one.
    pub fn decode(input: &mut &'a [u8]) -> Option<Kept<'a>> {
        let (seq, mut tables) = (Seq(read_number(input).ok()?), SmallVec::new());
        for _ in 0..read_number(input).ok()? {
            let (id, kind) =
                (TableId(read_number(input).ok()?), Kind::decode(*input.split_off_first()?)?);
            let name_bytes = usize::from(*input.split_off_first()?);
            tables.push((id, kind, str::from_utf8(input.split_off(..name_bytes)?).ok()?));
        }
        Some(Kept { seq, tables, ops: take_bytes(input)? })
    }
}

/// A record as an outbox keeps it.
#[derive(Debug)]
pub(crate) struct Outgoing<'a> {
    /// 0 where the volume is the tenant's own.
    pub tenant: u64,
    /// When it was written, by the store's clock.
    pub time_us: u64,
    pub kept: Kept<'a>,
}

impl<'a> Outgoing<'a> {
    /// The most that one takes beyond its [`Kept`].
    pub const EXTRA_BYTES: usize = 20;

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.tenant);
        put_number(out, self.time_us);
        self.kept.encode(out);
    }

    /// Takes one record off the front. `None` if the bytes are not one.
    pub fn decode(input: &mut &'a [u8]) -> Option<Outgoing<'a>> {
        let (tenant, time_us) = (read_number(input).ok()?, read_number(input).ok()?);
        Some(Outgoing { tenant, time_us, kept: Kept::decode(input)? })
    }
}
