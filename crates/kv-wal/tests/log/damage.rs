use crate::{MODES, create, reopen};
use kv_wal::{Error, Mode};
use std::fs;
use std::path::Path;

fn flip(dir: &Path, needle: &[u8]) {
    let path = dir.join("00000001.log");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(needle.len()).position(|window| window == needle).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn write_three(dir: &Path, mode: Mode) -> kv_wal::Log {
    let log = create(dir, mode);
    for record in ["first", "second"] {
        log.wait_durable(log.append(record.as_bytes()).unwrap()).unwrap();
    }
    log.append(b"third").unwrap();
    if mode == Mode::Sync {
        log.sync().unwrap();
    }
    log
}

#[test]
fn a_torn_tail_is_dropped_and_the_log_takes_new_records() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        drop(write_three(dir.path(), mode));
        flip(dir.path(), b"third");
        let (records, log) = reopen(dir.path(), mode).unwrap();
        assert_eq!(records, [&b"first"[..], b"second"]);
        log.wait_durable(log.append(b"fourth").unwrap()).unwrap();
        drop(log);
        assert_eq!(reopen(dir.path(), mode).unwrap().0, [&b"first"[..], b"second", b"fourth"]);
    }
}

#[test]
fn damage_that_a_later_record_shows_was_synced_is_corrupt() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        drop(write_three(dir.path(), mode));
        flip(dir.path(), b"second");
        assert!(matches!(reopen(dir.path(), mode), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn damage_to_the_last_record_of_a_sealed_log_is_corrupt() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        write_three(dir.path(), mode).seal().unwrap();
        flip(dir.path(), b"third");
        assert!(matches!(reopen(dir.path(), mode), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn a_buffered_log_that_fell_idle_proves_its_last_sync() {
    let dir = tempfile::tempdir().unwrap();
    write_three(dir.path(), Mode::Buffered).sync().unwrap();
    flip(dir.path(), b"third");
    assert!(matches!(reopen(dir.path(), Mode::Buffered), Err(Error::Corrupt { .. })));
}

#[test]
fn a_missing_or_short_file_is_corrupt() {
    for name in ["MANIFEST", "00000001.log"] {
        let dir = tempfile::tempdir().unwrap();
        drop(write_three(dir.path(), Mode::Sync));
        let path = dir.path().join(name);
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        assert!(matches!(reopen(dir.path(), Mode::Sync), Err(Error::Corrupt { .. })));
        fs::remove_file(&path).unwrap();
        assert!(matches!(reopen(dir.path(), Mode::Sync), Err(Error::Corrupt { .. })));
    }
}
