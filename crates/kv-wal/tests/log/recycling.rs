use crate::{MODES, create, reopen};

#[test]
fn replay_gives_exactly_the_records_after_the_last_truncation() {
    for (seed, mode) in (0..4).flat_map(|seed| MODES.map(|mode| (seed, mode))) {
        let mut random = fastrand::Rng::with_seed(seed);
        let dir = tempfile::tempdir().unwrap();
        let mut log = create(dir.path(), mode);
        let mut kept = Vec::new();
        for _ in 0..400 {
            match random.u32(..40) {
                0 => {
                    log.sync().unwrap();
                    drop(log);
                    let (records, reopened) = reopen(dir.path(), mode).unwrap();
                    assert!(records == kept, "seed {seed}, {mode:?}");
                    log = reopened;
                }
                choice @ 1..=3 => {
                    let cut = log.cut();
                    if choice == 1 { log.release(cut) } else { log.truncate(cut) }.unwrap();
                    kept.clear();
                }
                choice => {
                    let length = random.usize(..if choice == 4 { 200_000 } else { 20_000 });
                    kept.push(vec![random.u8(..); length]);
                    log.append(kept.last().unwrap()).unwrap();
                }
            }
        }
    }
}

#[test]
fn a_log_that_is_truncated_reuses_its_files() {
    let dir = tempfile::tempdir().unwrap();
    let log = create(dir.path(), kv_wal::Mode::Buffered);
    for _ in 0..50 {
        for _ in 0..100 {
            log.append(&[7; 2000]).unwrap();
        }
        let cut = log.cut();
        log.truncate(cut).unwrap();
    }
    assert!(log.disk_bytes() <= 8 << 16);
    assert!(!dir.path().join("00000009.log").exists());
    assert!(dir.path().join("00000001.log").exists());
}
