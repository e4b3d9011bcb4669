//! What verifying and repairing have to tell.

use crate::base::salvage::Table;
use crate::model::{Bounds, ErrorKind, Key, Kind, Result, TableId};
use serde::{Serialize, Serializer};
use std::cmp::Ordering;
use std::fmt;
use std::ops::Bound;
use std::path::{Path, PathBuf};

type Ends = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// One thing that is damaged, or was lost. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The tenant, if it concerns one.
    pub tenant: Option<String>,
    /// The family or collection, if it concerns one.
    pub family: Option<String>,
    /// The keys, or the ids of the documents, if it is known which it concerns.
    /// They serialize as ASCII text, with other bytes escaped as in a Rust byte string.
    #[serde(serialize_with = "escaped")]
    pub keys: Option<Ends>,
    /// The file, if it lies in one.
    pub file: Option<PathBuf>,
    /// What is wrong.
    pub reason: String,
}

fn escaped<S: Serializer>(keys: &Option<Ends>, serializer: S) -> Result<S::Ok, S::Error> {
    let text = |end: &Bound<Vec<u8>>| end.as_ref().map(|key| key.escape_ascii().to_string());
    keys.as_ref().map(|(from, to)| (text(from), text(to))).serialize(serializer)
}

/// What [`Store::verify`](crate::Store::verify) found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The rows that were read from the files, the store's own included.
    pub checked_rows: u64,
    /// Empty if the store is sound.
    pub damage: Vec<Damage>,
}

/// What [`Store::repair`](crate::Store::repair) did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RepairReport {
    /// What was wrong. Empty if the store was sound.
    pub damage: Vec<Damage>,
    /// What could not be recovered. Empty if everything was.
    pub lost: Vec<Damage>,
    /// Rows that the damage had made unreadable, and that are back.
    pub healed_rows: u64,
    /// Rows that are gone, as far as they could be counted; `lost` is the full account.
    pub lost_rows: u64,
    /// Where the damaged files are kept, with this report as `report.txt`.
    pub originals: Option<PathBuf>,
}

impl VerifyReport {
    /// Takes `Corrupt` as a finding, and passes any other error on.
    pub(crate) fn note(&mut self, outcome: Result<()>, tenant: &str, family: &str) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.damage.push(Damage::new(error.to_string()).of(tenant, family));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// An empty name stands for none, as no tenant or family has it.
fn named(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.to_owned())
}

impl Damage {
    pub(crate) fn new(reason: impl Into<String>) -> Damage {
        Damage { tenant: None, family: None, keys: None, file: None, reason: reason.into() }
    }

    pub(crate) fn of(self, tenant: &str, family: &str) -> Damage {
        Damage { tenant: named(tenant), family: named(family), ..self }
    }

    pub(super) fn in_file(self, path: &Path) -> Damage {
        Damage { file: Some(path.to_owned()), ..self }
    }

    pub(super) fn within(self, keys: Option<Bounds>) -> Damage {
        let owned = |bound: Bound<Key>| bound.map(Key::into_vec);
        Damage { keys: keys.map(|keys| (owned(keys.start), owned(keys.end))), ..self }
    }

    pub(super) fn in_log(error: &kv_wal::Error) -> Damage {
        match error {
            kv_wal::Error::Corrupt { path, reason, .. } => Damage::new(reason).in_file(path),
            other => Damage::new(other.to_string()),
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = |word: &str, key: &Vec<u8>| match str::from_utf8(key) {
            Ok(text) if !text.contains(char::is_control) => format!(" {word} {text:?}"),
            _ => format!(" {word} \"{}\"", key.escape_ascii()),
        };
        let end = |bound: &Bound<Vec<u8>>, [included, excluded]: [&str; 2]| match bound {
            Bound::Included(at) => key(included, at),
            Bound::Excluded(at) => key(excluded, at),
            Bound::Unbounded => String::new(),
        };
        let keys = |keys: &Ends| match keys {
            (Bound::Unbounded, Bound::Unbounded) => "all keys".to_owned(),
            (Bound::Included(first), Bound::Included(last)) if first == last => {
                format!("the{}", key("key", first))
            }
            (from, to) => {
                format!("keys{}{}", end(from, ["from", "after"]), end(to, ["up to", "before"]))
            }
        };
        let parts = [
            self.file.as_ref().map(|file| file.display().to_string()),
            self.tenant.as_ref().map(|name| format!("tenant {name:?}")),
            self.family.as_ref().map(|name| format!("family {name:?}")),
            self.keys.as_ref().map(keys),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
            place if place.is_empty() => f.write_str(&self.reason),
            place => write!(f, "{place}: {}", self.reason),
        }
    }
}

/// Whose a table is.
#[derive(Clone, Debug)]
pub(super) struct Owner {
    pub tenant: String,
    pub family: String,
    pub kind: Kind,
}

impl Owner {
    /// For the catalog, and for a table that awaits its removal.
    pub fn unlisted(tenant: &str, id: TableId) -> Owner {
        let family = match id {
            TableId::CATALOG => "catalog",
            TableId::OUTBOX => "changes that await shipping",
            _ => "dropped families",
        };
        Owner { tenant: tenant.to_owned(), family: family.to_owned(), kind: Kind::Internal }
    }

    pub fn claim_all(&self, table: &Table, path: &Path) -> Vec<Damage> {
        let faults = table.faults.iter();
        faults
            .map(|(why, keys)| self.claim(Damage::new(why).in_file(path), keys.as_ref()))
            .collect()
    }

    /// Puts damage to the table's `keys` in the user's terms.
    pub fn claim(&self, damage: Damage, keys: Option<&Bounds>) -> Damage {
        match self.kind {
            Kind::Bytes => damage.of(&self.tenant, &self.family).within(keys.cloned()),
            Kind::Collection => {
                damage.of(&self.tenant, &self.family).within(keys.and_then(document_ids))
            }
            Kind::Internal => {
                let reason = format!("in its {}, {}", self.family, damage.reason);
                Damage { reason, ..damage }.of(&self.tenant, "")
            }
        }
    }
}

/// A collection keeps each document under `d` and its id. `None` if `keys` hold no documents.
pub(super) fn document_ids(keys: &Bounds) -> Option<Bounds> {
    let id = |bound: &Bound<Key>, beyond: Ordering| match bound {
        Bound::Included(key) | Bound::Excluded(key) if key.starts_with(b"d") => {
            Some(bound.as_ref().map(|key| Key::from_slice(&key[1..])))
        }
        Bound::Included(key) | Bound::Excluded(key) if key[..].cmp(b"d") == beyond => None,
        _ => Some(Bound::Unbounded),
    };
    let start = id(&keys.start, Ordering::Greater)?;
    Some(Bounds { start, end: id(&keys.end, Ordering::Less)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_serialize_as_escaped_text() {
        let keys = Some((Bound::Included(b"a\xff".to_vec()), Bound::Unbounded));
        let damage = serde_json::to_value(Damage { keys, ..Damage::new("why") }).unwrap();
        assert_eq!(damage["keys"], serde_json::json!([{"Included": r"a\xff"}, "Unbounded"]));
    }
}
