//! What a workload runs against: families or collections in this process, or a server.

mod collections;
mod documents;
mod families;
pub(crate) mod interface;
mod recorded;
#[cfg(unix)]
pub(crate) mod socket;

use std::path::Path;

use data_bridge_kv::{Options, Store};

use documents::Documents;
pub(crate) use interface::{Client, Schema, Table, Target};
use recorded::Handle;

use crate::system::interrupt;
use crate::workload::Requests;
use crate::{Result, Workload};

/// A new store in `dir`, with the workload's settings and the schema's tables.
pub(crate) fn create(workload: &Workload, schema: &Schema, dir: &Path) -> Result<Box<dyn Target>> {
    let store = Options::new()
        .layout(workload.layout)
        .durability(workload.durability)
        .memory_budget(workload.memory_budget)
        .max_open_tenants(workload.max_open_tenants)
        .open(dir)?;
    let tenant = |table: &Table| {
        interrupt::check()?;
        Ok::<_, crate::Error>(store.tenant(&schema.tenants[table.tenant])?)
    };
    let family = |table: &Table| Ok(tenant(table)?.family(&table.family)?);
    let documents = |table: &Table| {
        Documents::open(&tenant(table)?, &table.family, table.indexes, workload.scans())
    };
    let handle = |table: &Table| match workload.documents || table.indexes.is_some() {
        true => documents(table).map(Handle::Documents),
        false => family(table).map(Handle::Bytes),
    };
    let tables = schema.tables.iter();
    Ok(match &workload.requests {
        Requests::Trace(trace) if trace.format == "recorded" => {
            Box::new(Embedded { tables: tables.map(handle).collect::<Result<_>>()?, store })
        }
        _ if workload.documents => {
            Box::new(Embedded { tables: tables.map(documents).collect::<Result<_>>()?, store })
        }
        _ => Box::new(Embedded { tables: tables.map(family).collect::<Result<_>>()?, store }),
    })
}

/// A store in this process, and its tables.
struct Embedded<T> {
    store: Store,
    tables: Vec<T>,
}

impl<T: Sync> Target for Embedded<T>
where
    for<'a> &'a [T]: Client,
{
    fn client(&self) -> Result<Box<dyn Client + '_>> {
        Ok(Box::new(self.tables.as_slice()))
    }

    fn store(&self) -> Option<&Store> {
        Some(&self.store)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use data_bridge_kv::Ttl;

    #[test]
    fn keys_and_documents_gain_keep_and_lose_a_time_to_live() {
        let tables = vec![Table { tenant: 0, family: "f".to_owned(), indexes: None }];
        let schema = Schema { tenants: vec!["t".to_owned()], tables };
        for documents in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let workload = Workload { documents, ..Workload::load("crud").unwrap() };
            let target = create(&workload, &schema, dir.path()).unwrap();
            let tenant = target.store().unwrap().tenant("t").unwrap();
            let hours_left = || {
                let ttl = match documents {
                    true => tenant.collection("f").unwrap().ttl("k"),
                    false => tenant.family("f").unwrap().ttl("k"),
                };
                let Ttl::In(left) = ttl.unwrap().unwrap() else { return None };
                Some(left.as_secs().div_ceil(3600))
            };
            let mut client = target.client().unwrap();
            client.expire(0, b"k", None).unwrap();
            client.set_keeping_ttl(0, b"k", b"1").unwrap();
            assert_eq!(hours_left(), None);
            client.expire(0, b"k", Some(Duration::from_secs(7200))).unwrap();
            client.set_keeping_ttl(0, b"k", b"2").unwrap();
            let mut is_new = |_: &[u8], value: Option<&[u8]>| {
                assert_eq!(value.unwrap(), b"2");
                Ok(())
            };
            client.get(0, b"k", &mut is_new).unwrap();
            assert_eq!(hours_left(), Some(2));
            client.expire(0, b"k", None).unwrap();
            assert_eq!(hours_left(), None);
        }
    }
}
