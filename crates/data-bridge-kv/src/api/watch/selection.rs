//! Turns a feed's records into the changes that one watcher has asked for.

use super::change::{Change, ChangeKind, Commit};
use super::position::Position;
use crate::model::catalog::{DOCUMENT_PREFIX, Listing};
use crate::model::kept::Kept;
use crate::model::op::Op;
use crate::model::{Expiry, Kind, TableId};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

/// By default, all of a tenant's changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub name: Option<String>,
    /// Of the keys, or of the ids.
    pub prefix: Vec<u8>,
}

/// A change, in the bytes of its record.
struct Seen<'a> {
    kind: ChangeKind,
    family: (Kind, &'a str),
    key: &'a [u8],
    value: &'a [u8],
    expiry: Expiry,
}

impl Selection {
    /// What it wants of `kept`, which is a part of `bytes`, after the position `from`. The store's
    /// clock is `skew_us` ahead of the wall clock.
    pub(super) fn commit(
        &self,
        (bytes, kept): (&Arc<[u8]>, &Kept<'_>),
        from: Position,
        skew_us: u64,
    ) -> Option<Commit> {
        let (position, mut changes) = (Position::after(from.history, kept.seq), Vec::new());
        let range_of = |part: &[u8]| {
            let start =
                if part.is_empty() { 0 } else { part.as_ptr().addr() - bytes.as_ptr().addr() };
            start..start + part.len()
        };
        let (mut rest, mut at) = (kept.ops, Position { ops: 0, ..position });
        while let (is_renewal, Some(op)) = (Op::is_renewal(rest), Op::decode(&mut rest)) {
            at.ops += 1;
            let Some(Seen { kind, family, key, value, expiry }) =
                seen(kept, op, is_renewal, rest).filter(|it| at > from && self.wants(it))
            else {
                continue;
            };
            let at_us = Some(expiry)
                .filter(|it| ![Expiry::NEVER, Expiry::DELETED].contains(it))
                .map(|it| it.0.saturating_sub(skew_us));
            changes.push(Change {
                kind,
                position: at,
                is_collection: family.0 == Kind::Collection,
                expires_at: at_us
                    .and_then(|at_us| UNIX_EPOCH.checked_add(Duration::from_micros(at_us))),
                bytes: bytes.clone(),
                name: range_of(family.1.as_bytes()),
                key: range_of(key),
                value: range_of(value),
            });
        }
        // Going on from within a record would need that record to be kept still.
        changes.last_mut()?.position = position;
        Some(Commit { position, changes })
    }

    fn wants(&self, Seen { kind, family, key, value: end, .. }: &Seen<'_>) -> bool {
        let prefix = &self.prefix[..];
        let has_key = match kind {
            ChangeKind::Set | ChangeKind::Delete | ChangeKind::Expire => key.starts_with(prefix),
            ChangeKind::DeleteRange => {
                (*key < prefix || key.starts_with(prefix)) && (end.is_empty() || prefix < *end)
            }
            ChangeKind::Create | ChangeKind::Clear | ChangeKind::Drop => true,
        };
        has_key && self.name.as_ref().is_none_or(|name| name == family.1)
    }
}

/// What `op` is to the user, if anything. `rest` is the operations after it.
fn seen<'a>(kept: &Kept<'a>, op: Op<'a>, is_renewal: bool, mut rest: &'a [u8]) -> Option<Seen<'a>> {
    let seen = match op {
        Op::Put(TableId::CATALOG, row) => {
            let (_, kind, name) = Listing::family_in(row.key)?;
            let change = match Op::decode(&mut rest) {
                _ if row.expiry == Expiry::DELETED => ChangeKind::Drop,
                Some(Op::DropTable(_)) => ChangeKind::Clear,
                _ => ChangeKind::Create,
            };
            Seen { kind: change, family: (kind, name), key: &[], value: &[], expiry: Expiry::NEVER }
        }
        Op::Put(table, row) => {
            let family = kept.family_of(table)?;
            let key = if family.0 == Kind::Collection {
                row.key.strip_prefix(DOCUMENT_PREFIX)?
            } else {
                row.key
            };
            let kind = match row.expiry {
                Expiry::DELETED => ChangeKind::Delete,
                _ if is_renewal => ChangeKind::Expire,
                _ => ChangeKind::Set,
            };
            Seen { kind, family, key, value: row.value, expiry: row.expiry }
        }
        Op::DeleteRange(table, key, end) => {
            let family = kept.family_of(table).filter(|(kind, _)| *kind == Kind::Bytes)?;
            Seen {
                kind: ChangeKind::DeleteRange,
                family,
                key,
                value: end.unwrap_or_default(),
                expiry: Expiry::NEVER,
            }
        }
        Op::DropTable(_) => return None,
    };
    Some(seen).filter(|seen| seen.family.0 != Kind::Internal)
}
