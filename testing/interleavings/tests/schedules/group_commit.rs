//! Every waiter returns, and success means that the record is on the disk.

use crate::{below, explore, together};
use kv_wal::sim::{Fault, Op, SimDisk};
use kv_wal::{Config, Log, Mode, Recovery, Seq};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Four of the larger fill the first segment.
const RECORD_BYTES: [usize; 2] = [10, 14_000];

fn last_on(disk: SimDisk) -> Seq {
    let mut recovery = Recovery::open(Arc::new(disk), "/".as_ref()).unwrap();
    std::iter::from_fn(|| Some(recovery.next_record().unwrap()?.0)).last().unwrap_or_default()
}

/// `fails` is the sync that fails, counting from 0.
fn commit_together(fails: Option<u64>) {
    let (disk, mut config) = (SimDisk::new(below(1000)), Config::default());
    config.mode = [Mode::Sync, Mode::Buffered][below(2) as usize];
    config.sizing.set(64 << 10, 1 << 20);
    let created = Recovery::create(Arc::new(disk.clone()), "/".as_ref(), b"").unwrap();
    let log: Log = created.finish(config, ()).unwrap();
    log.make_room(0).unwrap();
    let syncs = AtomicU64::new(0);
    disk.set_hook(move |_, call| {
        parking_lot::switch();
        let counts = call.op == Op::Sync && call.path.ends_with("00000001.log");
        (counts && Some(syncs.fetch_add(1, SeqCst)) == fails).then_some(Fault::Io)
    });
    let record = vec![7; RECORD_BYTES[below(2) as usize]];
    let commit = |wait: &dyn Fn(Seq) -> kv_wal::Result<()>| match log
        .append(&record)
        .map(|seq| (seq, wait(seq)))
    {
        Ok((seq, Ok(()))) => assert!(last_on(disk.after_power_loss(below(1000))) >= seq),
        Ok((seq, Err(_))) => assert!(fails.is_some() && log.durable() < seq),
        Err(_) => assert!(fails.is_some()),
    };
    let thread = || (0..2).for_each(|_| commit(&|seq| log.wait_durable(seq)));
    // A task leaves the sync to another thread.
    let task = || {
        commit(&|seq| {
            shuttle::thread::scope(|scope| {
                scope.spawn(|| log.sync());
                shuttle::future::block_on(std::future::poll_fn(|cx| {
                    log.poll_durable(seq, cx.waker())
                }))
            })
        });
    };
    together(&[&thread, &thread, &thread, &thread, &task]);
}

#[test]
fn no_waiter_is_left_behind_or_released_early() {
    explore(100, || commit_together(None));
}

#[test]
fn a_failed_sync_ends_every_wait_and_is_never_retried_into_a_success() {
    explore(100, || commit_together(Some(below(3))));
}
