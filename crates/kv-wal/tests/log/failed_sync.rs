use crate::{MODES, config};
use kv_wal::Recovery;
use kv_wal::sim::{Fault, Op, SimDisk};
use std::sync::Arc;

#[test]
fn a_record_that_is_replayed_after_its_sync_failed_is_made_durable() {
    for (mode, seed) in MODES.into_iter().cycle().zip(0..20) {
        let disk = SimDisk::new(seed);
        let created = Recovery::create(Arc::new(disk.clone()), "/".as_ref(), b"").unwrap();
        let log = created.finish(config(mode), ()).unwrap();
        let seq = log.append(&[7; 5000]).unwrap();
        disk.set_hook(|_, call| (call.op == Op::Sync).then_some(Fault::Io));
        log.sync().unwrap_err();

        let open = |disk: &SimDisk| Recovery::open(Arc::new(disk.clone()), "/".as_ref()).unwrap();
        let disk = disk.after_kill();
        assert_eq!(open(&disk).finish(config(mode), ()).unwrap().durable(), seq);
        let mut recovery = open(&disk.after_power_loss(seed));
        assert_eq!(recovery.next_record().unwrap(), Some((seq, &[7; 5000][..])));
    }
}
