//! The steps of a simulation, and how they are drawn.

use crate::model::{Bytes, Contents, State};
use crate::pick;
use fastrand::Rng;
use std::ops::Range;

pub const TENANTS: [&str; 3] = ["a", "b", "c"];
pub const FIELD_VALUES: u8 = 3;
/// The least value that goes into a value file.
pub const LARGE_BYTES: usize = 256;
const FAMILIES: [&str; 3] = ["x", "y", "z"];

/// Stored big-endian.
pub type Key = u16;
pub type Name = &'static str;

/// A call on one key. Times to live are in seconds.
#[derive(Clone, Debug)]
pub enum Edit {
    Get,
    Set(Bytes, Option<u64>),
    Delete,
    Expire(u64),
    Persist,
    Swap(Option<Bytes>, Option<Bytes>),
    Append,
    Incr,
}

/// A call that changes one tenant atomically, if at all.
#[derive(Clone, Debug)]
pub enum Action {
    CreateTenant,
    DropTenant,
    /// Loads the dump of another tenant, which holds this. Without that, the dump is cut short.
    Load(Name, State),
    SetQuota(Option<u64>),
    CreateFamily(Name),
    DropFamily(Name),
    Clear(Name),
    Edit(Name, Key, Edit),
    SetMany(Name, Vec<(Key, Bytes)>),
    DeleteRange(Name, Range<Key>),
    Scan(Name, Range<Key>),
    Batch(Vec<(Name, Key, Edit)>),
    Transaction(Vec<(Name, Key, Edit)>),
    AcquireLease,
    ReleaseLease(u64),
    CreateCollection,
    DropCollection,
    /// The indexed field's value, or `None` to delete the document.
    PutDocument(Key, Option<u8>),
    /// Makes or drops the index, in many steps of which one counts.
    Index(bool),
}

impl Action {
    pub fn label(&self) -> &'static str {
        match self {
            Action::CreateTenant => "create tenant",
            Action::DropTenant => "drop tenant",
            Action::Load(..) => "load",
            Action::SetQuota(_) => "quota",
            Action::CreateFamily(_) | Action::DropFamily(_) | Action::Clear(_) => "catalog",
            Action::Edit(_, _, Edit::Get) | Action::Scan(..) => "read",
            Action::Edit(..) => "write",
            Action::SetMany(..) | Action::Batch(_) => "batch",
            Action::DeleteRange(..) => "range deletion",
            Action::Transaction(_) => "transaction",
            Action::AcquireLease | Action::ReleaseLease(_) => "lease",
            Action::CreateCollection | Action::DropCollection => "catalog",
            Action::PutDocument(..) => "document",
            Action::Index(_) => "index",
        }
    }
}

/// The shape of one simulation's data.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    keys: Key,
    max_value_bytes: usize,
    max_rows: usize,
    /// One action in this many removes a family or a tenant, or all of a family's rows.
    ruin_odds: u32,
}

impl Load {
    pub const STEADY: Load =
        Load { keys: 40, max_value_bytes: 600, max_rows: 10, ruin_odds: u32::MAX };

    pub fn draw(rng: &mut Rng) -> Load {
        let small = Load { keys: 8, max_value_bytes: 40, max_rows: 4, ruin_odds: 8 };
        // Records that span sectors; then enough bytes to recycle segments; then sorted runs.
        let torn = Load { max_value_bytes: 3000, ruin_odds: 20, ..small };
        let heavy = Load { max_value_bytes: 70_000, ruin_odds: 60, ..small };
        let wide = Load { keys: 1000, max_value_bytes: 150, max_rows: 700, ruin_odds: 100 };
        // Value files whose blocks hold several rows; then such files under sorted runs.
        let filed = Load { keys: 60, max_value_bytes: 3000, max_rows: 50, ruin_odds: 100 };
        let layered = Load { max_value_bytes: 600, ..wide };
        let loads = [small, small, torn, torn, heavy, heavy, wide, filed, filed, filed, layered];
        pick(rng, &loads)
    }

    /// With more rows than this allows, a tenant's usage may lag behind expiry and range deletions.
    pub fn has_few_rows(&self) -> bool {
        self.keys <= 100
    }

    /// Never a number, and all but never one that was drawn before. One in three does not compress.
    fn value(&self, rng: &mut Rng) -> Bytes {
        let pattern = format!("v{:06x}", rng.u32(..1 << 24));
        let bytes = if rng.u8(..20) == 0 { 0 } else { rng.usize(..=self.max_value_bytes) };
        let mut value = pattern.repeat(bytes.div_ceil(pattern.len())).into_bytes();
        if rng.u8(..3) == 0 {
            rng.fill(value.get_mut(pattern.len()..).unwrap_or_default());
        }
        Bytes::from(&value[..bytes])
    }

    fn range(&self, rng: &mut Rng) -> Range<Key> {
        if rng.u8(..8) == 0 {
            return 0..self.keys;
        }
        let start = rng.u16(..self.keys);
        start..start + rng.u16(..self.keys / 2)
    }

    /// The first four kinds are those that a batch takes, and the first nine a transaction.
    fn edit(&self, rng: &mut Rng, kinds: u8, contents: &Contents) -> (Name, Key, Edit) {
        let (family, key) = (existing(rng, contents), rng.u16(..self.keys));
        let edit = match rng.u8(..kinds) {
            0 | 1 | 9..=11 => Edit::Set(self.value(rng), None),
            2 => Edit::Set(self.value(rng), Some(rng.u64(..6))),
            3 => Edit::Delete,
            4 | 5 => Edit::Get,
            6 => Edit::Expire(rng.u64(..6)),
            7 => Edit::Persist,
            8 => Edit::Incr,
            12 => Edit::Append,
            _ => {
                let held = contents.families[family].get(&key).map(|row| row.value.clone());
                Edit::Swap(held.filter(|_| rng.u8(..4) > 0), rng.bool().then(|| self.value(rng)))
            }
        };
        (family, key, edit)
    }

    pub fn action(&self, rng: &mut Rng, state: &State) -> Action {
        let Some(contents) = state else { return Action::CreateTenant };
        if contents.families.is_empty() || rng.u8(..30) == 0 {
            return Action::CreateFamily(pick(rng, &FAMILIES));
        }
        let family = existing(rng, contents);
        if rng.u32(..self.ruin_odds) == 0 {
            let ruins = [Action::DropTenant, Action::DropFamily(family), Action::Clear(family)];
            return rng.choice(ruins).unwrap();
        }
        let edits = |rng: &mut Rng, kinds| {
            (0..rng.u8(1..5)).map(|_| self.edit(rng, kinds, contents)).collect()
        };
        match rng.u8(..27) {
            0..=2 => {
                let count = rng.usize(..=self.max_rows);
                let rows = (0..count).map(|_| (rng.u16(..self.keys), self.value(rng)));
                Action::SetMany(family, rows.collect())
            }
            3 => Action::DeleteRange(family, self.range(rng)),
            4 => Action::Scan(family, self.range(rng)),
            5 | 6 => Action::Batch(edits(rng, 4)),
            7 | 8 => Action::Transaction(edits(rng, 9)),
            9 => match contents.lease.filter(|_| rng.u8(..4) > 0) {
                Some(token) => Action::ReleaseLease(token),
                None => Action::AcquireLease,
            },
            10..=13 if contents.collection.is_none() => Action::CreateCollection,
            10 if rng.u8(..10) == 0 => Action::DropCollection,
            10 => Action::Index(rng.u8(..3) > 0),
            11..=13 => {
                let number = rng.u8(..=FIELD_VALUES);
                Action::PutDocument(rng.u16(..6), (number < FIELD_VALUES).then_some(number))
            }
            // If the value is in a file and not cached, the log gets a pointer to it.
            14..=16 if let Some(key) = large_row(rng, contents, family) => {
                let expire = Edit::Expire(rng.u64(1..20));
                Action::Edit(family, key, if rng.u8(..4) == 0 { Edit::Persist } else { expire })
            }
            _ => {
                let (family, key, edit) = self.edit(rng, 14, contents);
                Action::Edit(family, key, edit)
            }
        }
    }
}

fn large_row(rng: &mut Rng, contents: &Contents, family: Name) -> Option<Key> {
    let large =
        contents.families[family].iter().filter(|(_, row)| row.value.0.len() >= LARGE_BYTES);
    rng.choice(Vec::from_iter(large.map(|(key, _)| *key)))
}

fn existing(rng: &mut Rng, contents: &Contents) -> Name {
    loop {
        let name = pick(rng, &FAMILIES);
        if contents.families.contains_key(name) {
            return name;
        }
    }
}
