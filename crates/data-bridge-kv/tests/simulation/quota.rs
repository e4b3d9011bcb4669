//! What a quota must refuse, and what it may. The model does not know a collection's bytes, so it
//! has a range for each tenant's usage.

use crate::model::{Contents, State, live};
use crate::step::{Action, Edit};
use std::ops::RangeInclusive;

/// No collection takes more, with its index and what an interrupted one has left.
const COLLECTION_BYTES: u64 = 2000;
/// No key takes more with a counter.
const ROW_BYTES: u64 = 24;

pub fn usage(contents: &Contents, now_s: u64) -> RangeInclusive<u64> {
    let rows = contents.families.values().flat_map(|rows| live(rows, now_s));
    let bytes = rows.map(|(key, row)| (size_of_val(key) + row.value.0.len()) as u64).sum();
    bytes..=bytes + contents.collection.as_ref().map_or(0, |_| COLLECTION_BYTES)
}

/// `None` if it cannot grow a tenant.
fn most_added(action: &Action) -> Option<u64> {
    let of_edit = |edit: &Edit| match edit {
        Edit::Set(value, _) | Edit::Swap(_, Some(value)) => Some(ROW_BYTES + value.0.len() as u64),
        Edit::Append | Edit::Incr => Some(ROW_BYTES),
        _ => None,
    };
    match action {
        Action::Edit(_, _, edit) => of_edit(edit),
        Action::Batch(edits) | Action::Transaction(edits) => {
            edits.iter().filter_map(|(_, _, edit)| of_edit(edit)).reduce(|a, b| a + b)
        }
        Action::SetMany(_, rows) => {
            Some(rows.iter().map(|(_, value)| ROW_BYTES + value.0.len() as u64).sum())
        }
        Action::PutDocument(_, Some(_)) | Action::Index(true) => Some(0),
        _ => None,
    }
}

pub fn may_refuse(state: &State, action: &Action, is_usage_current: bool, now_s: u64) -> bool {
    let Some(contents @ Contents { quota: Some(quota), .. }) = state else { return false };
    most_added(action)
        .is_some_and(|added| !is_usage_current || usage(contents, now_s).end() + added > *quota)
}

pub fn must_refuse(state: &State, next: &State, now_s: u64) -> bool {
    let (Some(contents @ Contents { quota: Some(quota), .. }), Some(next)) = (state, next) else {
        return false;
    };
    *usage(next, now_s).start() > *usage(contents, now_s).start().max(quota)
}
