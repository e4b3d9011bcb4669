use crate::{MODES, create, reopen};

#[test]
fn every_waiter_returns_and_every_record_is_kept() {
    for (mode, threads) in MODES.into_iter().flat_map(|m| [1, 2, 4, 16, 64].map(|t| (m, t))) {
        let dir = tempfile::tempdir().unwrap();
        let log = create(dir.path(), mode);
        std::thread::scope(|scope| {
            for thread in 0..threads {
                let log = &log;
                scope.spawn(move || {
                    for _ in 0..40 {
                        let seq = log.append(&[thread; 300]).unwrap();
                        log.wait_durable(seq).unwrap();
                        assert!(log.durable() >= seq);
                    }
                });
            }
        });
        drop(log);
        assert_eq!(reopen(dir.path(), mode).unwrap().0.len(), usize::from(threads) * 40);
    }
}

#[test]
fn one_sync_covers_all_that_came_before_it() {
    let dir = tempfile::tempdir().unwrap();
    let log = create(dir.path(), kv_wal::Mode::Sync);
    let seqs: Vec<_> = (0..10).map(|_| log.append(b"record").unwrap()).collect();
    seqs.into_iter().for_each(|seq| log.wait_durable(seq).unwrap());
    assert_eq!((log.sync_counts().syncs, log.sync_counts().largest_group), (1, 10));
}
