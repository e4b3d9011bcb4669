//! Stores that earlier releases wrote must keep opening.
//!
//! A new format adds stores, and never replaces those of a released one. Set `FORMAT`, then run
//! `cargo test -p data-bridge-kv --test operations write_the_fixtures -- --ignored`.

use crate::archive::*;
use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Family, Options, Query, Store, Ttl, internal};
use kv_wal::sim::SimDisk;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::Duration;

const FORMAT: u32 = 2;
const TENANTS: [&str; 2] = ["acme", "zo\u{eb}/.."];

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

/// Text that compresses, then bytes that do not, and one value that has a block to itself.
fn large(number: usize) -> Vec<u8> {
    let mut state = number as u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    });
    match number {
        0 => row(number).repeat(2000).into_bytes(),
        1..40 => row(number).repeat(100).into_bytes(),
        _ => noise.take(700).collect(),
    }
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

/// A tenant with a quota, a compound index, a value in CBOR and a feed, which starts at a position that it holds.
fn write_services(store: &Store) -> Outcome {
    let tenant = store.tenant("services")?;
    let tickets = tenant.collection("tickets")?;
    tenant.family("cbor")?.typed_cbor::<String, (u8, String)>().set("k", &(1, "a".to_owned()))?;
    tenant.set_quota(Some(1 << 20))?;
    tickets.create_unique_compound_index(&["agent", "at"])?;
    let (_, position) = tenant.snapshot_with_position()?;
    Ok(tickets
        .put("base", &json!({"agent": "ada", "at": 1, "after": position.to_string()}))
        .map(drop)?)
}

fn check_services(store: &Store) -> Outcome {
    let tenant = store.tenant("services")?;
    let (tickets, query) = (tenant.collection("tickets")?, Query::parse(r#"{"agent":"ada"}"#)?);
    assert_eq!(tenant.quota()?, Some(1 << 20));
    assert_eq!(tickets.explain(&query)?.indexes, ["agent, at"]);
    assert_eq!(tickets.count(&query)?, 2);
    let first: Value = tickets.get("base")?.ok_or("the ticket is gone")?;
    let mut watch = tenant.watch(Some(first["after"].as_str().unwrap().parse()?))?;
    for id in ["base", "log"] {
        let commit = watch.next_timeout(Duration::ZERO)?.ok_or("a change is gone")?;
        assert_eq!(commit.changes[0].key(), id.as_bytes());
    }
    Ok(())
}

/// The families, an hour after they were written.
fn expected(format: u32) -> Contents {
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
    if format >= 2 {
        all.families.insert("services".into(), vec!["cbor".into()]);
        let place = ("services".into(), "cbor".into(), b"k\0\0".into());
        all.rows.insert(place, (b"\xd9\xd9\xf7\x82\x01\x61a".into(), Ttl::Never));
        all.families.insert("files".into(), vec!["large".into()]);
        for number in (0..60).filter(|number| !(10..20).contains(number) && *number < 55) {
            let ttl = if [1, 41].contains(&number) { Ttl::In(HOUR) } else { Ttl::Never };
            let place = ("files".into(), "large".into(), row(number).into_bytes());
            all.rows.insert(place, (large(number), ttl));
        }
    }
    all
}

/// The first tenant, in the first format of dumps.
fn dump() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/operations/fixtures/1.dump")
}

#[test]
#[ignore = "it replaces the committed stores of the current format"]
fn write_the_fixtures() -> Outcome {
    for (path, layout, crashed) in stores(FORMAT) {
        let disk = SimDisk::new(1);
        let open = |disk| on(disk).layout(layout).keep_changes(1 << 20, 2 * HOUR).open(DIR);
        let store = open(&disk)?;
        write_each_kind(&store, "base")?;
        write_services(&store)?;
        let layers = store.family("layers")?;
        layers.set_many((0..600).map(|number| (row(number), "in the main table")))?;
        let files = store.tenant("files")?.family("large")?;
        files.set_many((0..60).map(|number| (row(number), large(number))))?;
        files.expire(row(2), HOUR)?;
        store.compact()?;
        layers.set_many((0..600).step_by(2).map(|number| (row(number), "in a run")))?;
        layers.delete(row(0))?;

        // Recovery leaves those last writes in a run.
        let disk = disk.after_kill();
        let store = open(&disk)?;
        store.family("layers")?;
        write_each_kind(&store, "log")?;
        let tickets = store.tenant("services")?.collection("tickets")?;
        tickets.put("log", &json!({"agent": "ada", "at": 2}))?;
        store.tenant(TENANTS[0])?.dump(std::fs::File::create(dump())?)?;
        // These values are not cached, so the log gets pointers to them.
        let files = store.tenant("files")?.family("large")?;
        assert!(files.expire(row(1), 2 * HOUR)? && files.expire(row(41), 2 * HOUR)?);
        assert!(files.persist(row(2))?);
        files.delete_range(row(10)..row(20))?;
        files.delete_range(row(55)..)?;
        assert!(files.tenant().stats()?.log_bytes < 700);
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

/// Checks all that a store of `format` was given, and changes nothing.
fn check_whole(store: &Store, format: u32) -> Outcome {
    assert_eq!(store.verify()?.damage, []);
    assert_eq!(contents(store)?, expected(format));
    if format >= 2 {
        check_services(store)?;
    }
    check_each_kind(store, "base", 1)?;
    check_each_kind(store, "log", 2)
}

fn an_hour_later(options: Options) -> Options {
    internal::with_clock(options, || NOW + HOUR).create(false)
}

fn installed(fixture: &Path) -> SimDisk {
    let disk = SimDisk::new(1);
    install(fixture, &disk, DIR);
    disk
}

#[test]
fn the_stores_of_every_format_open_with_every_row() -> Outcome {
    for format in 1..=FORMAT {
        for (fixture, layout, crashed) in stores(format) {
            let dir = tempfile::tempdir()?;
            for (path, bytes) in unpack(&fixture, dir.path()) {
                std::fs::create_dir_all(path.parent().unwrap_or(dir.path()))?;
                std::fs::write(path, bytes)?;
            }
            assert_eq!(files_ending(dir.path(), ".log")?.is_empty(), !crashed);
            assert_eq!(files_ending(dir.path(), ".values")?.is_empty(), format == 1);
            let store = an_hour_later(options()).layout(layout).open(&dir)?;
            check_whole(&store, format)?;
            let lease = store.tenant("acme")?.acquire_lease("new", "me", HOUR)?;
            assert_eq!(lease.map(|lease| lease.token), Some(3));
        }
    }
    Ok(())
}

#[test]
fn a_dump_of_the_first_format_loads_with_every_row() -> Outcome {
    let store = internal::in_memory(an_hour_later(options()))?;
    for name in TENANTS {
        store.load(name, std::fs::File::open(dump())?)?;
    }
    let of_first =
        |all: Contents| Vec::from_iter(all.rows.into_iter().filter(|it| it.0.0 == TENANTS[0]));
    assert_eq!(of_first(contents(&store)?), of_first(expected(FORMAT)));
    check_each_kind(&store, "base", 1)?;
    check_each_kind(&store, "log", 2)
}

#[test]
fn opening_for_reading_changes_no_byte_of_any_format() -> Outcome {
    for format in 1..=FORMAT {
        for (fixture, ..) in stores(format) {
            let disk = installed(&fixture);
            let before = image(&disk)?;
            let store = an_hour_later(on(&disk)).read_only(true).open(DIR)?;
            check_whole(&store, format)?;
            store.family("layers")?.delete_range(row(0)..).unwrap_err();
            store.compact().unwrap_err();
            store.close()?;
            assert!(image(&disk)? == before, "{fixture:?}");
            assert_eq!(format_of(&disk, DIR), Some(format));
        }
    }
    Ok(())
}

#[test]
fn a_store_of_format_1_moves_over_when_it_is_written_or_compacted() -> Outcome {
    let changes: [fn(&Store) -> data_bridge_kv::Result<()>; 3] = [
        |store| store.family("layers")?.set(row(1), "in the main table"),
        |store| store.family("layers")?.delete_range("x"..),
        Store::compact,
    ];
    for (fixture, _, crashed) in stores(1) {
        for (number, change) in changes.into_iter().enumerate() {
            let disk = installed(&fixture);
            let store = an_hour_later(on(&disk)).open(DIR)?;
            if !crashed {
                assert_eq!(contents(&store)?, expected(1));
                assert_eq!(format_of(&disk, DIR), Some(1), "reading has moved it over");
            }
            change(&store)?;
            assert_eq!(format_of(&disk.after_power_loss(1), DIR), Some(2), "{fixture:?}");
            store.close()?;
            // Compacting takes the large values out of the trees.
            assert!(number < 2 || !paths(&disk, ".values").is_empty());
            check_whole(&an_hour_later(on(&disk)).open(DIR)?, 1)?;
        }
    }
    Ok(())
}

#[test]
fn a_store_of_format_1_takes_deletions_on_a_full_disk() -> Outcome {
    let deletions: [fn(&Family) -> data_bridge_kv::Result<()>; 2] =
        [|rows| rows.delete(row(1)), |rows| rows.delete_range(..row(2))];
    for ((fixture, ..), delete) in
        stores(1).flat_map(|it| deletions.map(|delete| (it.clone(), delete)))
    {
        let disk = installed(&fixture);
        let store = an_hour_later(on(&disk)).open(DIR)?;
        let rows = store.family("layers")?;
        disk.set_capacity(Some(disk.used_bytes()));
        delete(&rows)?;
        assert_eq!(rows.iter().map(Result::unwrap).count(), 598);
    }
    Ok(())
}
