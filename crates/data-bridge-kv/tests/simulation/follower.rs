//! A copy of a tenant that is kept from its changes alone, and that outlives every crash.
//!
//! After any crash, the changes from its position on must lead to just what the store then holds.

use crate::model::{Contents, Documents, Row, State, look_alike};
use crate::step::Key;
use data_bridge_kv::{Change, ChangeKind, Position, Result, Watch};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Debug)]
pub struct Follower {
    pub position: Position,
    copy: Contents,
    /// Whether anything has happened that lets the store tell it that it has fallen behind.
    pub may_fall_behind: bool,
}

impl Follower {
    pub fn new(position: Position, copy: Contents) -> Follower {
        Follower { position, copy, may_fall_behind: false }
    }

    /// Takes all that `watch` has to give.
    pub fn caught_up(mut self, watch: &mut Watch) -> Result<Follower> {
        while let Some(commit) = watch.next_timeout(Duration::ZERO)? {
            assert!(commit.position > self.position, "a commit came twice, or out of order");
            commit.changes.iter().for_each(|change| self.apply(change));
            self.position = commit.position;
        }
        Ok(Follower { position: watch.reached(), ..self })
    }

    /// Leases, quotas and indexes are no changes.
    pub fn has(&self, state: &State, now_s: u64) -> bool {
        let Some(held) = state else { return false };
        let mut copy = Contents { lease: held.lease, quota: held.quota, ..self.copy.clone() };
        if let Some((copied, held)) = copy.collection.as_mut().zip(held.collection.as_ref()) {
            copied.indexed = held.indexed;
        }
        look_alike(&Some(copy), state, now_s)
    }

    pub fn assert_has(&self, state: &State, now_s: u64) {
        assert!(self.has(state, now_s), "the changes lead to\n{:?}\nand not\n{state:?}", self.copy);
    }

    fn apply(&mut self, change: &Change) {
        if change.is_collection() {
            return self.apply_to_collection(change);
        }
        let families = &mut self.copy.families;
        if change.kind() == ChangeKind::Create {
            return assert!(families.insert(change.name().to_owned(), Rc::default()).is_none());
        }
        let rows = Rc::make_mut(families.get_mut(change.name()).unwrap());
        let key = |bytes: &[u8]| Key::from_be_bytes(bytes.try_into().unwrap());
        let expires_at_s =
            change.expires_at().map(|at| at.duration_since(UNIX_EPOCH).unwrap().as_secs());
        match change.kind() {
            ChangeKind::Set => {
                let value = change.value().unwrap().into();
                rows.insert(key(change.key()), Row { value, expires_at_s });
            }
            ChangeKind::Delete => drop(rows.remove(&key(change.key()))),
            ChangeKind::Expire => {
                rows.get_mut(&key(change.key())).unwrap().expires_at_s = expires_at_s;
            }
            ChangeKind::DeleteRange => {
                let range = key(change.key())..key(change.end().unwrap());
                rows.retain(|key, _| !range.contains(key));
            }
            ChangeKind::Clear => rows.clear(),
            ChangeKind::Drop => drop(families.remove(change.name())),
            kind => panic!("a family had a change of the kind {kind:?}"),
        }
    }

    fn apply_to_collection(&mut self, change: &Change) {
        let id = || str::from_utf8(change.key()).unwrap().parse().unwrap();
        match (change.kind(), &mut self.copy.collection) {
            (ChangeKind::Create, absent @ None) => *absent = Some(Documents::default()),
            (ChangeKind::Drop, held @ Some(_)) => *held = None,
            (ChangeKind::Set, Some(held)) => {
                let fields: BTreeMap<String, u8> = change.document().unwrap().parse().unwrap();
                held.numbers.extend(fields.into_values().map(|number| (id(), number)));
            }
            (ChangeKind::Delete, Some(held)) => drop(held.numbers.remove(&id())),
            (kind, _) => panic!("a collection had a change of the kind {kind:?}"),
        }
    }
}
