//! Feeds any bytes to each decoder, behind a valid checksum where there is one. None may panic.
//! The fuzz targets in `testing/fuzz/` run these very functions.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use data_bridge_kv::{
    Bincode, Codec, DecodeKey, EncodeKey, Options, Patch, Query, Result, Store, internal,
};
use kv_wal::envelope::Envelope;
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use kv_wal::{Config, Log, Recovery};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use xxhash_rust::xxh3;

const VOLUME: &str = "/store/root";
const MANIFEST: Envelope = Envelope { magic: b"KVWALMAN", version: 1 };
const FIRST_RECORD_OFFSET: u64 = 4096;

fn options(disk: &SimDisk) -> Options {
    let options = internal::with_fs(Options::new().memory_budget(1 << 20), Arc::new(disk.clone()));
    internal::simulated(options, 0)
}

fn open(disk: &SimDisk) -> Result<Store> {
    options(disk).open("/store")
}

/// A killed store with a row of every kind in its log, and a value file for one to point into.
static SPECIMEN: LazyLock<SimDisk> = LazyLock::new(|| {
    let disk = SimDisk::new(0);
    let store = open(&disk).unwrap();
    let (tenant, long) = (store.tenant("t").unwrap(), Duration::MAX);
    let large = tenant.family("large").unwrap();
    large.set_many((b'a'..b'g').map(|key| ([key], [key; 3000]))).unwrap();
    store.close().unwrap();
    let store = open(&disk).unwrap();
    let tenant = store.tenant("t").unwrap();
    let large = tenant.family("large").unwrap();
    assert!(large.expire("a", long).unwrap());
    large.delete_range("b".."d").unwrap();
    large.delete_range("f"..).unwrap();
    tenant.family("f").unwrap().set_with_ttl("k", "1", long).unwrap();
    tenant.family("f").unwrap().clear().unwrap();
    tenant.acquire_lease("l", "owner", long).unwrap();
    let collection = tenant.collection("c").unwrap();
    collection.create_unique_index("a").unwrap();
    collection.put("d", &serde_json::json!({ "a": [1.5, "x\n"], "b": { "c": null } })).unwrap();
    disk.after_kill()
});

fn recovery(disk: &SimDisk) -> kv_wal::Result<Recovery> {
    Recovery::open(Arc::new(disk.clone()), VOLUME.as_ref())
}

fn log(disk: &SimDisk) -> Log {
    recovery(disk).unwrap().finish(Config::default(), ()).unwrap()
}

fn records(disk: &SimDisk) -> kv_wal::Result<Vec<Vec<u8>>> {
    let mut recovery = recovery(disk)?;
    std::iter::from_fn(|| recovery.next_record().map(|r| Some(r?.1.to_vec())).transpose()).collect()
}

/// Reads and writes all that there is. Any error will do.
fn exercise(disk: &SimDisk) {
    let _ = options(&disk.after_kill()).repair("/store");
    let Ok(store) = open(disk) else { return };
    let _ = store.verify();
    for name in store.tenants().unwrap_or_default() {
        let Ok(tenant) = store.tenant(&name) else { continue };
        let _ = (tenant.lease("l"), tenant.acquire_lease("m", "owner", Duration::MAX));
        for name in tenant.families().unwrap_or_default() {
            let _ = tenant.family(&name).map(|family| {
                let _ = (family.value_len("a"), family.get("a"), family.persist("a"));
                (family.iter().count(), family.incr("k", 1))
            });
        }
        let _ = internal::collect_step(&tenant, 1 << 20);
        for name in tenant.collections().unwrap_or_default() {
            let Ok(collection) = tenant.collection(&name) else { continue };
            for filter in ["{}", r#"{"a": {"$gt": 0}}"#, r#"{"b.c": null}"#] {
                let found = collection.find(&Query::parse(filter).unwrap().sort("a"));
                let _ = found.map(Iterator::count);
            }
            let _ = collection.patch("d", &Patch::merge(&serde_json::json!({ "a": 2 })).unwrap());
            let _ = (collection.create_index("b.c"), collection.delete("d"));
        }
    }
}

/// The operations in a record and, through them, the rows of the catalog, leases and collections.
pub fn log_record(bytes: &[u8]) {
    let disk = SPECIMEN.after_kill();
    let log = log(&disk);
    log.wait_durable(log.append(bytes).unwrap()).unwrap();
    exercise(&disk);
}

/// The manifest's fields, and the volume's note in it.
pub fn manifest(bytes: &[u8]) {
    let disk = SPECIMEN.after_kill();
    MANIFEST.write(&disk, VOLUME.as_ref(), "MANIFEST", bytes).unwrap();
    exercise(&disk);
}

/// Record headers. The first two bytes say where in the segment the rest go.
pub fn segment(bytes: &[u8]) {
    let Some((offset, bytes)) = bytes.split_first_chunk() else { return };
    let disk = SPECIMEN.after_kill();
    let mut paths = disk.files().into_iter().map(|(path, _)| path);
    let first = paths.find(|path| path.extension().is_some_and(|it| it == "log")).unwrap();
    let file = disk.open(&first).unwrap();
    file.write_at(FIRST_RECORD_OFFSET + u64::from(u16::from_le_bytes(*offset) % 1024), bytes)
        .unwrap();
    if let Ok(replayed) = records(&disk) {
        assert!(records(&SPECIMEN).unwrap().starts_with(&replayed));
    }
    let _ = options(&disk).repair("/store");
}

/// The frame of small files, and the body of the one that makes a directory a store.
pub fn store_file(bytes: &[u8]) {
    let (disk, envelope) = (SPECIMEN.after_kill(), Envelope { magic: b"DBKVSTOR", version: 1 });
    if let Ok(body) = envelope.unseal("STORE".as_ref(), bytes) {
        assert_eq!(envelope.seal(body), bytes);
    }
    envelope.write(&disk, "/store".as_ref(), "STORE", bytes).unwrap();
    exercise(&disk);
}

/// The rows, pointers, expiries and table states of a base.
pub fn base_row(bytes: &[u8]) {
    assert!(internal::recode_base_rows(bytes).iter().all(|recoded| recoded == bytes));
}

/// Typed keys and values.
pub fn typed(bytes: &[u8]) {
    let mut rest = bytes;
    if let Some(key) = <(String, i16, Vec<u8>)>::decode_key(&mut rest) {
        let mut encoded = Vec::new();
        key.encode_key(&mut encoded);
        assert_eq!([&encoded, rest].concat(), bytes);
    }
    let _: std::result::Result<(Vec<String>, Vec<u64>), _> = Bincode.decode(bytes);
}

/// JSON as a document, a filter and a patch.
pub fn json(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let query = Query::parse(text);
    let Ok(raw) = serde_json::from_str::<&serde_json::value::RawValue>(text) else { return };
    let store = open(&SPECIMEN.after_kill()).unwrap();
    let collection = store.tenant("t").and_then(|tenant| tenant.collection("c")).unwrap();
    if collection.put("e", raw).is_ok() {
        assert!(collection.document("e").unwrap().is_some());
    }
    if let Ok(query) = query {
        assert_eq!(collection.find(&query).unwrap().count(), collection.count(&query).unwrap());
    }
    for patch in [Patch::operations(raw), Patch::merge(raw)].into_iter().flatten() {
        let _ = collection.patch("d", &patch);
    }
    assert_eq!(internal::check::verify(&collection).unwrap(), [""; 0]);
}

/// The rows of a dump, as those of a family, a collection and the engine's own families.
pub fn dump(bytes: &[u8]) {
    for family in [&b"\0f"[..], b"\x01c", b"\x02leases", b"\x02quota"] {
        let mut dump = b"DBKVDUMP\x01\0\0\0".to_vec();
        let mut checksum = xxh3::xxh3_64(&dump);
        for (tag, body) in [(b'F', family), (b'R', bytes), (b'E', b"")] {
            let length = (body.len() as u32).to_le_bytes();
            let frame = [&[tag][..], &length, &length, body].concat();
            checksum = xxh3::xxh3_64_with_seed(&frame, checksum);
            dump.extend([&frame[..], &checksum.to_le_bytes()].concat());
        }
        let disk = SimDisk::new(0);
        let store = open(&disk).unwrap();
        match store.load("t", &dump[..]) {
            Ok(_) => exercise(&disk.after_kill()),
            Err(error) => assert!(error.to_string().contains("malformed"), "{error}"),
        }
    }
}

/// The place in a cursor for a sort by one field.
pub fn cursor(bytes: &[u8]) {
    let check = (xxh3::xxh3_64(&[b"a\xFE", bytes].concat()) as u32).to_le_bytes();
    let text = format!("c{}", BASE64_URL_SAFE_NO_PAD.encode([&check, bytes].concat()));
    let store = open(&SPECIMEN.after_kill()).unwrap();
    let collection = store.tenant("t").and_then(|tenant| tenant.collection("c")).unwrap();
    let query = Query::all().sort("a").after(text.parse::<data_bridge_kv::PageCursor>().unwrap());
    assert!(collection.page(&query).map_or(true, |page| page.documents.len() <= 1));
}

/// A decoder's name, the function that feeds it, and valid inputs to start from.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

pub fn all() -> [Target; 9] {
    let list = |inputs: &[&[u8]]| Vec::from_iter(inputs.iter().map(|input| input.to_vec()));
    let listed = MANIFEST.read(&*SPECIMEN, format!("{VOLUME}/MANIFEST").as_ref()).unwrap();
    let documents: [&[u8]; 3] = [
        br#"{"a": [1e3, -0.5, "\u00e9\ud83d\ude00"], "b": {"c": [true, null]}}"#,
        br#"{"$or": [{"a": {"$in": [1.5, "x"]}}, {"b.c": {"$not": {"$lte": 10}}}]}"#,
        br#"[{"op": "move", "from": "/a/0", "path": "/b/~0"}, {"op": "remove", "path": "/a"}]"#,
    ];
    // Pointers to a value that shares its block and to one that does not, and a state that has some.
    let rows: [&[u8]; 6] = [
        b"value\0",
        b"value12345678\x01",
        &[7; 40],
        b"\x01\0\0\0csum\0\x10\0\0\0\x02\0\x08\0\x01\0\x01\x02",
        b"\x01\0\0\0csum\0\x10\0\x80\0\x02\0\0\0\x08\0\x0012345678\x03",
        b"\xff\xff\xff\xff\xff\xff\xff\xff\x09\x01\x02\x40\x07\0\x01\x01\x02\x20\x01\x01\x30",
    ];
    assert!(rows[3..].iter().all(|row| internal::recode_base_rows(row).len() > 1));
    [
        ("log_record", log_record, records(&SPECIMEN).unwrap()),
        ("manifest", manifest, vec![listed]),
        ("segment", segment, list(&[b"\0\0\xff\xff\xff\x7f", b"\x40\x01\0\0\0\0\0\0\0\0"])),
        ("store_file", store_file, list(&[b"\0", b"\x01"])),
        ("base_row", base_row, list(&rows)),
        ("typed", typed, list(&[b"a\0\x01\0\0\x80\x01b\0\0", b"\x01\x02ab\x01\xfb\0\x01"])),
        ("json", json, list(&documents)),
        ("dump", dump, list(&[b"\x01\x01\0kv\0\x01\x7fv", b"\x02\x0a\0dd\x01\0\0\0\0\0\0\0{}"])),
        ("cursor", cursor, list(&[b"\x04\x80\0\x01b\0", b"\x05y\0e\0"])),
    ]
}
