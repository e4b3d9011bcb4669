//! What a tenant should hold: plain maps, and what each step does to them.

use crate::step::{Action, Edit, Key};
use data_bridge_kv::Value;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

/// A value, which prints briefly.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes(pub Rc<[u8]>);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Bytes {
        Bytes(bytes.into())
    }
}

impl From<Value> for Bytes {
    fn from(value: Value) -> Bytes {
        Bytes::from(&*value)
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.0[..self.0.len().min(8)].escape_ascii(), self.0.len())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub value: Bytes,
    pub expires_at_s: Option<u64>,
}

pub type Rows = BTreeMap<Key, Row>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Documents {
    /// Each document's one field.
    pub numbers: BTreeMap<Key, u8>,
    pub indexed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub families: BTreeMap<String, Rc<Rows>>,
    pub collection: Option<Documents>,
    pub lease: Option<u64>,
    pub quota: Option<u64>,
    /// No read shows it, so after a crash it is only a lower bound.
    pub last_token: u64,
}

/// `None` if there is no such tenant.
pub type State = Option<Contents>;

/// What a call returns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Flag(bool),
    Value(Option<Bytes>),
    /// `None` if the value is not a number.
    Sum(Option<i64>),
    Rows(Vec<(Key, Bytes)>),
    Each(Vec<Answer>),
    Token(Option<u64>),
    OverQuota,
}

pub fn live(rows: &Rows, now_s: u64) -> impl DoubleEndedIterator<Item = (&Key, &Row)> {
    rows.iter().filter(move |(_, row)| row.expires_at_s.is_none_or(|at_s| now_s < at_s))
}

/// Whether no read at `now_s` could tell the two apart.
pub fn look_alike(a: &State, b: &State, now_s: u64) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    let same_rows = |(a, b): (&Rc<Rows>, &Rc<Rows>)| live(a, now_s).eq(live(b, now_s));
    (a.lease, a.quota) == (b.lease, b.quota)
        && a.collection == b.collection
        && a.families.keys().eq(b.families.keys())
        && a.families.values().zip(b.families.values()).all(same_rows)
}

pub fn apply(state: &mut State, action: &Action, now_s: u64) -> Answer {
    match (action, state) {
        (Action::CreateTenant, state) => drop(state.get_or_insert_default()),
        (Action::DropTenant, state) => return Answer::Flag(state.take().is_some()),
        (Action::Load(_, loaded), state) => {
            state.clone_from(loaded);
            return Answer::Flag(loaded.is_some());
        }
        (_, Some(contents)) => return contents.apply(action, now_s),
        (_, None) => unreachable!("steps are drawn for tenants that exist"),
    }
    Answer::Done
}

impl Contents {
    fn rows(&mut self, family: &str) -> &mut Rows {
        Rc::make_mut(self.families.get_mut(family).unwrap())
    }

    fn apply(&mut self, action: &Action, now_s: u64) -> Answer {
        match action {
            Action::CreateTenant | Action::DropTenant | Action::Load(..) => unreachable!(),
            Action::SetQuota(bytes) => self.quota = *bytes,
            Action::CreateFamily(name) => drop(self.families.entry(name.to_string()).or_default()),
            Action::DropFamily(name) => return Answer::Flag(self.families.remove(*name).is_some()),
            Action::Clear(name) => self.rows(name).clear(),
            Action::Edit(name, key, edit) => return edit.apply(self.rows(name), *key, now_s),
            Action::SetMany(name, rows) => {
                for (key, value) in rows {
                    Edit::Set(value.clone(), None).apply(self.rows(name), *key, now_s);
                }
            }
            Action::DeleteRange(name, keys) => self.rows(name).retain(|key, _| !keys.contains(key)),
            Action::Scan(name, keys) => {
                let rows = live(&self.families[*name], now_s).filter(|(key, _)| keys.contains(key));
                return Answer::Rows(rows.map(|(key, row)| (*key, row.value.clone())).collect());
            }
            Action::Batch(edits) | Action::Transaction(edits) => {
                let each = edits.iter().map(|(name, key, e)| e.apply(self.rows(name), *key, now_s));
                return Answer::Each(each.collect());
            }
            Action::CreateCollection => self.collection = Some(Documents::default()),
            Action::DropCollection => self.collection = None,
            Action::PutDocument(id, number) => {
                let numbers = &mut self.collection.as_mut().unwrap().numbers;
                numbers.remove(id);
                numbers.extend(number.map(|number| (*id, number)));
            }
            Action::Index(indexed) => self.collection.as_mut().unwrap().indexed = *indexed,
            Action::AcquireLease if self.lease.is_some() => return Answer::Token(None),
            Action::AcquireLease => {
                self.last_token += 1;
                self.lease = Some(self.last_token);
                return Answer::Token(self.lease);
            }
            Action::ReleaseLease(token) => {
                return Answer::Flag(self.lease.take_if(|held| held == token).is_some());
            }
        }
        Answer::Done
    }
}

impl Edit {
    fn apply(&self, rows: &mut Rows, key: Key, now_s: u64) -> Answer {
        let old = rows.remove(&key).filter(|row| row.expires_at_s.is_none_or(|at_s| now_s < at_s));
        let value = old.as_ref().map(|row| row.value.clone());
        let expiry = old.and_then(|row| row.expires_at_s);
        let after = |ttl_s: &u64| now_s + ttl_s;
        let (new, expires_at_s, answer) = match self {
            Edit::Get => (value.clone(), expiry, Answer::Value(value)),
            Edit::Set(new, ttl_s) => (Some(new.clone()), ttl_s.as_ref().map(after), Answer::Done),
            Edit::Delete => (None, None, Answer::Done),
            Edit::Expire(ttl_s) => {
                (value.clone(), Some(after(ttl_s)), Answer::Flag(value.is_some()))
            }
            Edit::Persist => (value, None, Answer::Flag(expiry.is_some())),
            Edit::Swap(expected, new) if *expected == value => {
                (new.clone(), expiry, Answer::Flag(true))
            }
            Edit::Swap(..) => (value, expiry, Answer::Flag(false)),
            Edit::Append => {
                let new = Some(Bytes(appended(value.as_ref().map(|value| &*value.0)).into()));
                (new.clone(), expiry, Answer::Value(new))
            }
            Edit::Incr => {
                let parse = |value: &Bytes| str::from_utf8(&value.0).ok()?.parse().ok();
                let sum = value.as_ref().map_or(Some(0), parse).map(|number: i64| number + 1);
                let text = sum.map(|sum| Bytes::from(sum.to_string().as_bytes()));
                (text.or(value), expiry, Answer::Sum(sum))
            }
        };
        rows.extend(new.map(|value| (key, Row { value, expires_at_s })));
        answer
    }
}

pub fn appended(value: Option<&[u8]>) -> Vec<u8> {
    [value.unwrap_or_default(), b"+"].concat()
}
