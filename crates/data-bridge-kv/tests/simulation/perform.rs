//! The same steps on a real store, and reading a real store back into the model's terms.

use crate::model::{Answer, Bytes, Contents, Documents, Row, Rows, State, appended};
use crate::step::{Action, Edit, FIELD_VALUES, Key};
use data_bridge_kv::{
    Collection, Durability, ErrorKind, Family, Query, Result, Store, Tenant, Transaction, Ttl,
    Value, internal,
};
use serde_json::json;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

const LEASE: &str = "lease";
const COLLECTION: &str = "documents";
const FIELD: &str = "number";
/// Point reads are checked against the scan for about this many rows of a family.
const POINT_READS: usize = 12;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn stored(keys: &Range<Key>) -> Range<[u8; 2]> {
    keys.start.to_be_bytes()..keys.end.to_be_bytes()
}

fn family(tenant: &Tenant, name: &str) -> Result<Family> {
    Ok(tenant.existing_family(name)?.expect("a family is missing"))
}

fn collection(tenant: &Tenant) -> Result<Collection> {
    Ok(tenant.existing_collection(COLLECTION)?.expect("a collection is missing"))
}

fn sum(outcome: Result<i64>) -> Result<Answer> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(Answer::Sum(None)),
        outcome => outcome.map(|sum| Answer::Sum(Some(sum))),
    }
}

pub fn scanned(scan: impl Iterator<Item = Result<(Value, Value)>>) -> Result<Vec<(Key, Bytes)>> {
    let row = |(key, value): (Value, Value)| {
        (Key::from_be_bytes(key[..].try_into().expect("a key was never written")), value.into())
    };
    scan.map(|found| found.map(row)).collect()
}

pub fn perform(store: &Store, name: &str, action: &Action) -> Result<Answer> {
    perform_with(store, (name, None), action)
}

/// With a durability, it goes through a handle that has that.
pub fn perform_with(
    store: &Store,
    (name, durability): (&str, Option<Durability>),
    action: &Action,
) -> Result<Answer> {
    let tenant = |name| store.existing_tenant(name).map(|it| it.expect("a tenant is missing"));
    let outcome = match action {
        Action::CreateTenant => store.tenant(name).map(|_| Answer::Done),
        Action::DropTenant => store.drop_tenant(name).map(Answer::Flag),
        Action::Load(source, loaded) => {
            let mut dump = Vec::new();
            tenant(source)?.dump(&mut dump)?;
            dump.truncate(dump.len() - usize::from(loaded.is_none()));
            store.load(name, &dump[..]).map(|_| Answer::Flag(true))
        }
        _ => {
            let tenant = tenant(name)?;
            on_tenant(&durability.map_or(tenant.clone(), |it| tenant.with_durability(it)), action)
        }
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::QuotaExceeded => Ok(Answer::OverQuota),
        Err(error) if error.to_string().contains("dump is cut short") => Ok(Answer::Flag(false)),
        outcome => outcome,
    }
}

fn on_tenant(tenant: &Tenant, action: &Action) -> Result<Answer> {
    match action {
        Action::CreateTenant | Action::DropTenant | Action::Load(..) => unreachable!(),
        Action::SetQuota(bytes) => tenant.set_quota(*bytes)?,
        Action::CreateFamily(name) => drop(tenant.family(name)?),
        Action::DropFamily(name) => return tenant.drop_family(name).map(Answer::Flag),
        Action::Clear(name) => family(tenant, name)?.clear()?,
        Action::Edit(name, key, edit) => return on_key(&family(tenant, name)?, *key, edit),
        Action::SetMany(name, rows) => {
            let rows = rows.iter().map(|(key, value)| (key.to_be_bytes(), &value.0));
            family(tenant, name)?.set_many(rows)?;
        }
        Action::DeleteRange(name, keys) => family(tenant, name)?.delete_range(stored(keys))?,
        Action::Scan(name, keys) => {
            let backwards = scanned(family(tenant, name)?.range(stored(keys)).rev())?;
            return Ok(Answer::Rows(backwards.into_iter().rev().collect()));
        }
        Action::Batch(edits) => {
            let mut batch = tenant.batch();
            for (name, key, edit) in edits {
                let (family, key) = (&family(tenant, name)?, key.to_be_bytes());
                match edit {
                    Edit::Set(value, None) => batch.set(family, key, &value.0),
                    Edit::Set(value, Some(s)) => {
                        batch.set_with_ttl(family, key, &value.0, seconds(*s))
                    }
                    _ => batch.delete(family, key),
                };
            }
            return batch.commit().map(|()| Answer::Each(vec![Answer::Done; edits.len()]));
        }
        Action::Transaction(edits) => {
            return tenant.transaction(|txn| {
                let each = edits.iter().map(|(name, key, edit)| {
                    in_transaction(txn, &family(tenant, name)?, *key, edit)
                });
                each.collect::<Result<_>>().map(Answer::Each)
            });
        }
        Action::CreateCollection => drop(tenant.collection(COLLECTION)?),
        Action::DropCollection => assert!(tenant.drop_collection(COLLECTION)?),
        Action::PutDocument(id, Some(number)) => {
            collection(tenant)?.put(&id.to_string(), &json!({ FIELD: number }))?;
        }
        Action::PutDocument(id, None) => drop(collection(tenant)?.delete(&id.to_string())?),
        Action::Index(true) => collection(tenant)?.create_index(FIELD)?,
        Action::Index(false) => drop(collection(tenant)?.drop_index(FIELD)?),
        Action::AcquireLease => {
            let lease = tenant.acquire_lease(LEASE, "owner", Duration::MAX)?;
            return Ok(Answer::Token(lease.map(|lease| lease.token)));
        }
        Action::ReleaseLease(token) => {
            return tenant.release_lease(LEASE, *token).map(Answer::Flag);
        }
    }
    Ok(Answer::Done)
}

fn on_key(family: &Family, key: Key, edit: &Edit) -> Result<Answer> {
    fn slice(value: &Option<Bytes>) -> Option<&[u8]> {
        value.as_ref().map(|value| &*value.0)
    }
    let (key, done) = (key.to_be_bytes(), |()| Answer::Done);
    let found = |value: Option<Value>| Answer::Value(value.map(Bytes::from));
    match edit {
        Edit::Get => family.get(key).map(found),
        Edit::Set(value, None) => family.set(key, &value.0).map(done),
        Edit::Set(value, Some(s)) => family.set_with_ttl(key, &value.0, seconds(*s)).map(done),
        Edit::Delete => family.delete(key).map(done),
        Edit::Expire(s) => family.expire(key, seconds(*s)).map(Answer::Flag),
        Edit::Persist => family.persist(key).map(Answer::Flag),
        Edit::Swap(old, new) => {
            family.compare_and_swap(key, slice(old), slice(new)).map(Answer::Flag)
        }
        Edit::Append => family.update(key, |value| Some(appended(value))).map(found),
        Edit::Incr => sum(family.incr(key, 1)),
    }
}

fn in_transaction(txn: &mut Transaction, at: &Family, key: Key, edit: &Edit) -> Result<Answer> {
    let (key, done) = (key.to_be_bytes(), |()| Answer::Done);
    match edit {
        Edit::Get => txn.get(at, key).map(|value| Answer::Value(value.map(Bytes::from))),
        Edit::Set(value, None) => txn.set(at, key, &value.0).map(done),
        Edit::Set(value, Some(s)) => txn.set_with_ttl(at, key, &value.0, seconds(*s)).map(done),
        Edit::Delete => txn.delete(at, key).map(done),
        Edit::Expire(s) => txn.expire(at, key, seconds(*s)).map(Answer::Flag),
        Edit::Persist => txn.persist(at, key).map(Answer::Flag),
        Edit::Incr => sum(txn.incr(at, key, 1)),
        Edit::Swap(..) | Edit::Append => unreachable!(),
    }
}

/// All that the tenant holds.
pub fn read_back(store: &Store, name: &str, now_s: u64) -> Result<State> {
    let Some(tenant) = store.existing_tenant(name)? else { return Ok(None) };
    let lease = tenant.lease(LEASE)?.map(|lease| lease.token);
    let collection = tenant.existing_collection(COLLECTION)?;
    let collection = collection.as_ref().map(read_documents).transpose()?;
    let mut contents =
        Contents { collection, lease, quota: tenant.quota()?, ..Contents::default() };
    for name in tenant.families()? {
        let rows = read_rows(&family(&tenant, &name)?, now_s)?;
        contents.families.insert(name, Rc::new(rows));
    }
    Ok(Some(contents))
}

fn read_documents(collection: &Collection) -> Result<Documents> {
    let find = |query: Query| -> Result<BTreeMap<Key, u8>> {
        let numbered = collection.find(&query)?.map(|document| {
            let document = document?;
            let fields: BTreeMap<&str, u8> = document.parse()?;
            Ok((document.id().parse().unwrap(), fields[FIELD]))
        });
        numbered.collect()
    };
    let numbers = find(Query::all())?;
    let indexed = collection.indexes()?.iter().any(|index| index.ready);
    if indexed {
        let by_index = find(Query::new(&json!({ FIELD: { "$lt": FIELD_VALUES } }))?)?;
        assert_eq!(by_index, numbers, "an index changed an answer");
        assert_eq!(internal::check::verify(collection)?, [""; 0]);
    }
    Ok(Documents { numbers, indexed })
}

fn read_rows(family: &Family, now_s: u64) -> Result<Rows> {
    let found = scanned(family.iter())?;
    for (key, value) in found.iter().step_by(found.len() / POINT_READS + 1) {
        assert_eq!(family.value_len(key.to_be_bytes())?, Some(value.0.len()));
        let read = family.get(key.to_be_bytes())?;
        assert!(read.as_deref() == Some(&value.0), "a scan and a read disagree on key {key}");
    }
    let row = |(key, value): (Key, Bytes)| {
        let expires_at_s = match family.ttl(key.to_be_bytes())?.expect("a scanned key is absent") {
            Ttl::In(left) => Some(now_s + left.as_secs()),
            _ => None,
        };
        Ok((key, Row { value, expires_at_s }))
    };
    found.into_iter().map(row).collect()
}
