//! Stores that earlier releases wrote must keep opening. Each file in `fixtures/` is one store: for
//! each of its files a path and the contents, each after its length (`u32`), all deflated.
//!
//! A new format adds stores, and never replaces those of a released one. Set `FORMAT`, then run
//! `cargo test -p data-bridge-kv --test operations write_the_fixtures -- --ignored`.

use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Layout, Query, Store, Ttl};
use kv_wal::envelope::Fields;
use kv_wal::sim::SimDisk;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const TENANTS: [&str; 2] = ["acme", "zo\u{eb}/.."];

fn stores(format: u32) -> impl Iterator<Item = (PathBuf, Layout, bool)> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/operations/fixtures");
    let layouts = ["single-file", "file-per-tenant"].into_iter().zip(LAYOUTS);
    let both = |layout| [(layout, ("closed", false)), (layout, ("crashed", true))];
    layouts.flat_map(both).map(move |((name, layout), (state, crashed))| {
        (dir.join(format!("{format}-{name}-{state}.deflate")), layout, crashed)
    })
}

fn row(number: usize) -> String {
    format!("row {number:03}")
}

/// One of each type, for the index on `any`.
fn values() -> [Value; 9] {
    let long = "long ".repeat(200);
    [
        json!(null),
        json!(-1.5),
        json!(u64::MAX),
        json!("\u{e9}"),
        json!(long),
        json!({"a": 1}),
        json!([]),
        json!([[7], 8]),
        json!(true),
    ]
}

fn person(number: usize) -> Value {
    json!({"email": format!("{number}@example.com"), "any": values()[number]})
}

/// Rows of each kind, under names that say whether a crashed store has them in its base or its log.
fn write_each_kind(store: &Store, place: &str) -> Outcome {
    for name in TENANTS {
        let tenant = store.tenant(name)?;
        let family = tenant.family(place)?;
        family.set("cleared", "")?;
        family.clear()?;
        family.set_many([(&b""[..], &b""[..]), (b"\0\xff", &[9; 9000]), (b"deleted", b"")])?;
        family.delete("deleted")?;
        family.set_with_ttl("expiring", name, 2 * HOUR)?;
        family.set_with_ttl("expired", name, HOUR)?;
        family.incr("counter", -42)?;
        tenant.family(&format!("{place} empty"))?;
        tenant
            .family(&format!("{place} typed"))?
            .typed::<(i32, String), (u64, String)>()
            .set(&(-1, "a\0".to_owned()), &(300, "b".to_owned()))?;
        tenant.family("dropped")?.set("a", "b")?;
        tenant.drop_family("dropped")?;
        tenant.acquire_lease(place, "worker", 2 * HOUR)?;

        let people = tenant.collection(&format!("{place} people"))?;
        people.create_unique_index("email")?;
        people.create_index("any")?;
        for number in 0..values().len() {
            people.put(&row(number), &person(number))?;
        }
        people.expire(&row(0), 2 * HOUR)?;
    }
    store.tenant(&format!("{place} empty"))?;
    store.tenant("dropped")?.family("f")?.set("a", "b")?;
    Ok(store.drop_tenant("dropped").map(drop)?)
}

fn check_each_kind(store: &Store, place: &str, token: u64) -> Outcome {
    for name in TENANTS {
        let tenant = store.tenant(name)?;
        let lease = tenant.lease(place)?.ok_or("the lease is gone")?;
        assert_eq!((&*lease.owner, lease.token), ("worker", token));
        let typed =
            tenant.family(&format!("{place} typed"))?.typed::<(i32, String), (u64, String)>();
        let rows = typed.iter().collect::<Result<Vec<_>, _>>()?;
        assert_eq!(rows, [((-1, "a\0".to_owned()), (300, "b".to_owned()))]);

        let people = tenant.collection(&format!("{place} people"))?;
        assert_eq!(people.count(&Query::new(&json!({}))?)?, values().len());
        for (number, any) in values().into_iter().enumerate() {
            assert_eq!(people.get(&row(number))?, Some(person(number)));
            let query = Query::new(&json!({"any": {"$eq": any}}))?;
            assert_eq!(people.count(&query)?, 1, "{any}");
        }
        assert_eq!(people.ttl(&row(0))?, Some(Ttl::In(HOUR)));
        let indexes = people.indexes()?.into_iter().map(|it| (it.field, it.unique, it.ready));
        assert!(indexes.eq([("any".to_owned(), false, true), ("email".to_owned(), true, true)]));
        assert!(people.put("twin", &person(1)).is_err());
    }
    Ok(())
}

/// The families, an hour after they were written.
fn expected() -> Contents {
    let mut all = Contents::default();
    let mut add = |tenant: &str, family: &str, key: &[u8], value: &[u8], ttl| {
        all.rows.insert((tenant.into(), family.into(), key.into()), (value.into(), ttl));
    };
    for (tenant, place) in TENANTS.into_iter().flat_map(|name| [(name, "base"), (name, "log")]) {
        add(tenant, place, b"", b"", Ttl::Never);
        add(tenant, place, b"\0\xff", &[9; 9000], Ttl::Never);
        add(tenant, place, b"expiring", tenant.as_bytes(), Ttl::In(HOUR));
        add(tenant, place, b"counter", b"-42", Ttl::Never);
        add(
            tenant,
            &format!("{place} typed"),
            b"\x7f\xff\xff\xffa\0\x01\0\0",
            b"\xfb\x2c\x01\x01b",
            Ttl::Never,
        );
    }
    for number in 1..600 {
        let value = if number % 2 == 0 { "in a run" } else { "in the main table" };
        add("default", "layers", row(number).as_bytes(), value.as_bytes(), Ttl::Never);
    }
    let names = ["base", "base empty", "base typed", "log", "log empty", "log typed"];
    all.families.extend(TENANTS.map(|tenant| (tenant.into(), names.map(String::from).into())));
    all.families.extend(["base empty", "log empty"].map(|tenant| (tenant.into(), Vec::new())));
    all.families.insert("default".into(), vec!["layers".into()]);
    all
}

#[test]
#[ignore = "it replaces the committed stores of the current format"]
fn write_the_fixtures() -> Outcome {
    for (path, layout, crashed) in stores(FORMAT) {
        let disk = SimDisk::new(1);
        let store = on(&disk).layout(layout).open(DIR)?;
        write_each_kind(&store, "base")?;
        let layers = store.family("layers")?;
        layers.set_many((0..600).map(|number| (row(number), "in the main table")))?;
        store.compact()?;
        layers.set_many((0..600).step_by(2).map(|number| (row(number), "in a run")))?;
        layers.delete(row(0))?;

        // Recovery leaves those last writes in a run.
        let disk = disk.after_kill();
        let store = open(&disk)?;
        store.family("layers")?;
        write_each_kind(&store, "log")?;
        store.sync()?;
        if !crashed {
            store.clone().close()?;
        }
        let mut archive = Vec::new();
        for (path, bytes) in image(&disk)? {
            for field in [path.strip_prefix(DIR)?.as_os_str().as_encoded_bytes(), &bytes] {
                archive.extend(u32::try_from(field.len())?.to_le_bytes());
                archive.extend(field);
            }
        }
        std::fs::write(path, miniz_oxide::deflate::compress_to_vec(&archive, 9))?;
    }
    Ok(())
}

fn unpack(fixture: &Path, dir: &Path) -> Outcome {
    let archive = miniz_oxide::inflate::decompress_to_vec(&std::fs::read(fixture)?);
    let archive = archive.map_err(|error| error.to_string())?;
    let mut fields = Fields(&archive);
    let mut field = || fields.u32().and_then(|length| fields.bytes(length as usize));
    while let Some((name, bytes)) = field().zip(field()) {
        let path = dir.join(str::from_utf8(name)?);
        std::fs::create_dir_all(path.parent().unwrap_or(dir))?;
        std::fs::write(path, bytes)?;
    }
    Ok(())
}

#[test]
fn the_stores_of_every_format_open_with_every_row() -> Outcome {
    for (fixture, layout, crashed) in (1..=FORMAT).flat_map(stores) {
        let dir = tempfile::tempdir()?;
        unpack(&fixture, dir.path())?;
        assert_eq!(files_ending(dir.path(), ".log")?.is_empty(), !crashed);
        let later = data_bridge_kv::internal::with_clock(options(), || NOW + HOUR);
        let store = later.layout(layout).create(false).open(&dir)?;
        assert_eq!(store.verify()?.damage, [], "{fixture:?}");
        assert_eq!(contents(&store)?, expected(), "{fixture:?}");
        check_each_kind(&store, "base", 1)?;
        check_each_kind(&store, "log", 2)?;
        let lease = store.tenant("acme")?.acquire_lease("new", "me", HOUR)?;
        assert_eq!(lease.map(|lease| lease.token), Some(3));
    }
    Ok(())
}
