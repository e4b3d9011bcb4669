//! The simulated disk must lose all that it may, or the tests that run on it prove nothing.

use kv_wal::fs::{File, Fs};
use kv_wal::sim::{Fault, Op, SimDisk};
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

fn durable_file(disk: &SimDisk, path: &str, bytes: &[u8]) -> Arc<dyn File> {
    let file = disk.create(path.as_ref()).unwrap();
    file.write_at(0, bytes).unwrap();
    file.sync().unwrap();
    disk.sync_dir("/".as_ref()).unwrap();
    file
}

fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(SimDisk) -> T) -> Vec<T> {
    Vec::from_iter(BTreeSet::from_iter((0..400).map(|seed| look(disk.after_power_loss(seed)))))
}

#[test]
fn each_unsynced_sector_holds_any_of_its_versions_whole() {
    let disk = SimDisk::new(0);
    let file = durable_file(&disk, "/a", &[0; 1024]);
    (1..3).for_each(|version| file.write_at(0, &[version; 1024]).unwrap());
    let read = |disk: SimDisk| disk.read("/a").unwrap();
    let all = (0..9).map(|pair| [[pair / 3; 512], [pair % 3; 512]].concat());
    assert_eq!(outcomes(&disk, read), Vec::from_iter(all));
    file.sync().unwrap();
    assert_eq!(outcomes(&disk, read), [[2; 1024]]);
}

#[test]
fn a_length_survives_apart_from_its_data() {
    let disk = SimDisk::new(0);
    durable_file(&disk, "/a", b"").write_at(0, b"ab").unwrap();
    assert_eq!(outcomes(&disk, |disk| disk.read("/a").unwrap()), [&b""[..], b"\0\0", b"ab"]);
}

#[test]
fn a_rename_is_atomic_and_lasts_once_its_directory_is_synced() {
    let disk = SimDisk::new(0);
    drop((durable_file(&disk, "/a", b"old"), durable_file(&disk, "/b", b"new")));
    disk.rename("/b".as_ref(), "/a".as_ref()).unwrap();
    let look = |disk: SimDisk| (disk.read("/a").unwrap(), disk.files().len());
    assert_eq!(outcomes(&disk, look), [(b"new".to_vec(), 1), (b"old".to_vec(), 2)]);
    disk.sync_dir("/".as_ref()).unwrap();
    assert_eq!(outcomes(&disk, look), [(b"new".to_vec(), 1)]);
}

#[test]
fn a_synced_file_is_lost_with_its_unsynced_directory() {
    let disk = SimDisk::new(0);
    disk.create_dir("/d".as_ref()).unwrap();
    disk.create("/d/a".as_ref()).unwrap().sync().unwrap();
    disk.sync_dir("/d".as_ref()).unwrap();
    assert_eq!(outcomes(&disk, |disk| disk.files().len()), [0, 1]);
}

#[test]
fn a_kill_loses_nothing_and_syncs_nothing() {
    let disk = SimDisk::new(0);
    durable_file(&disk, "/a", b"0").write_at(0, b"1").unwrap();
    let _held = disk.lock("/a".as_ref()).unwrap().unwrap();
    assert!(disk.lock("/a".as_ref()).unwrap().is_none());
    let killed = disk.after_kill();
    assert!(killed.lock("/a".as_ref()).unwrap().is_some());
    assert_eq!(killed.read("/a").unwrap(), b"1");
    assert_eq!(outcomes(&killed, |disk| disk.read("/a").unwrap()), [b"0", b"1"]);
}

#[test]
fn a_sync_after_a_failed_one_does_not_save_its_data() {
    let survivors = (0..40).map(|seed| {
        let disk = SimDisk::new(seed);
        let file = durable_file(&disk, "/a", b"0");
        file.write_at(0, b"1").unwrap();
        disk.set_hook(|_, call| (call.op == Op::Sync).then_some(Fault::Io));
        file.sync().unwrap_err();
        disk.clear_hook();
        file.sync().unwrap();
        assert_eq!(disk.read("/a").unwrap(), b"1");
        disk.after_power_loss(seed).read("/a").unwrap()
    });
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(survivors)), [b"0", b"1"]);
}

#[test]
fn a_full_disk_writes_short_and_still_overwrites() {
    let disk = SimDisk::new(0);
    disk.set_capacity(Some(8192));
    let file = durable_file(&disk, "/a", b"");
    assert_eq!(file.write_at(0, &[1; 10_000]).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(file.size().unwrap(), 8192);
    file.write_at(0, &[2; 8192]).unwrap();
    disk.remove_file("/a".as_ref()).unwrap();
    assert_eq!(disk.used_bytes(), 8192);
    drop(file);
    assert_eq!((disk.used_bytes(), disk.open_files()), (0, 0));
}
