//! A store that is opened for reading only is shared, and left as it was.

use crate::child::{self, run_and_kill};
use crate::support::*;
use data_bridge_kv::{ErrorKind, Store, VolumeState};
use std::path::PathBuf;
use std::time::SystemTime;

const ROWS: u32 = 3000;

#[test]
#[ignore = "a child process"]
fn writes_past_a_checkpoint() {
    let store = child::open(|options| options);
    let family = store.tenant("t").unwrap().family("f").unwrap();
    family.set_many((0..ROWS).map(|n| (n.to_be_bytes(), "stored"))).unwrap();
    store.checkpoint().unwrap();
    family.set_many((ROWS..ROWS + 500).map(|n| (n.to_be_bytes(), "logged"))).unwrap();
    family.delete(0_u32.to_be_bytes()).unwrap();
    child::await_kill()
}

fn every_byte(site: &Site) -> Vec<(PathBuf, SystemTime, Vec<u8>)> {
    let read = |(path, _): (PathBuf, u64)| {
        let modified = path.metadata().unwrap().modified().unwrap();
        (path.clone(), modified, std::fs::read(path).unwrap())
    };
    site.files().into_iter().map(read).collect()
}

fn reader(site: &Site) -> Store {
    site.open_with(|options| options.read_only(true))
}

#[test]
fn readers_share_a_crashed_store_and_change_no_byte() {
    for site in sites() {
        run_and_kill("read_only::writes_past_a_checkpoint", &site, "");
        let (before, copy) = (every_byte(&site), tempfile::tempdir().unwrap());
        let readers = [reader(&site), reader(&site)];
        assert_eq!(kind(site.options().open(site.path())), ErrorKind::Locked);
        for store in &readers {
            let family = store.tenant("t").unwrap().family("f").unwrap();
            assert_eq!(family.iter().count() as u32, ROWS + 499);
            assert_eq!(family.get(ROWS.to_be_bytes()).unwrap().unwrap(), "logged");
            assert_eq!(store.verify().unwrap().damage, []);
            store.sync().and_then(|()| store.checkpoint()).unwrap();
            let stats = family.tenant().stats().unwrap();
            assert_eq!(stats.families[0].stored_rows as u32, ROWS + 499);
            assert_eq!((stats.volume.state, stats.volume.failure), (VolumeState::ReadOnly, None));
        }
        readers[0].backup(&copy).unwrap();
        readers.into_iter().for_each(|store| store.close().unwrap());
        assert!(every_byte(&site) == before);
        let copied = Store::open(&copy).unwrap().tenant("t").unwrap().family("f").unwrap();
        assert_eq!(copied.iter().count() as u32, ROWS + 499);
    }
}

#[test]
fn every_write_to_a_store_that_is_only_read_is_refused() {
    for site in sites() {
        site.open().family("f").unwrap().set("k", "1").unwrap();
        let store = reader(&site);
        let family = store.family("f").unwrap();
        let outcomes = [
            family.set("k", "2"),
            family.delete("k"),
            family.incr("k", 1).map(drop),
            family.pop_first().map(drop),
            family.clear(),
            family.set("large", vec![0; MIB]),
            store.family("new").map(drop),
            store.tenant("new").map(drop),
            store.drop_tenant("default").map(drop),
            store.compact(),
            site.options().read_only(true).repair(site.path()).map(drop),
        ];
        assert_eq!(outcomes.map(kind), [ErrorKind::ReadOnly; 11]);
        assert_eq!(family.tenant().transaction(|txn| txn.get(&family, "k")).unwrap().unwrap(), "1");
    }
}

#[test]
fn a_reader_makes_no_store_and_waits_for_no_writer() {
    for site in sites() {
        let open = || site.options().read_only(true).open(site.path());
        assert_eq!((kind(open()), site.files()), (ErrorKind::NotFound, Vec::new()));
        let writer = site.open();
        assert_eq!(kind(open()), ErrorKind::Locked);
        drop(writer);

        // A copy may lack the lock file, and its reader must still keep a writer out.
        std::fs::remove_file(site.path().join("LOCK")).unwrap();
        let _reader = open().unwrap();
        assert!(!site.path().join("LOCK").exists());
        assert_eq!(kind(site.options().open(site.path())), ErrorKind::Locked);
    }
}
