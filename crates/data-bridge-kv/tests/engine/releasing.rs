//! Whatever is dropped gives back what it held, and does no I/O on the caller's thread.

use crate::support::*;
use data_bridge_kv::{Options, Store, internal};
use kv_wal::sim::SimDisk;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn dropped_tenants_leave_memory_level_and_hot_keys_cached() {
    for (store, _site) in stores(|options| options.memory_budget(8 * MIB)) {
        let hot = store.tenant("hot").unwrap().family("f").unwrap();
        let keys = || (0..200_u16).map(u16::to_be_bytes);
        hot.set_many(keys().map(|key| (key, "v"))).unwrap();
        store.checkpoint().unwrap();
        let misses = || {
            let count = || hot.tenant().stats().unwrap().families[0].cache_misses;
            let before = count();
            assert!(keys().all(|key| hot.contains(key).unwrap()));
            count() - before
        };
        for _ in 0..30 {
            let family = store.tenant("passing").unwrap().family("f").unwrap();
            (0..1000_u16).for_each(|n| family.set(n.to_be_bytes(), [7; 1000]).unwrap());
            assert!(store.drop_tenant("passing").unwrap());
            misses();
        }
        store.checkpoint().unwrap();
        let cached_bytes = store.stats().unwrap().cached_bytes;
        assert!(cached_bytes <= 8 * MIB as u64, "{cached_bytes} bytes are cached");
        misses();
        assert!(misses() < 10, "the hot keys are no longer cached");
    }
}

/// Drops a snapshot that has outlived `end`, which takes its files away.
fn dropping_does_no_io_after(end: fn(&Store)) {
    for layout in LAYOUTS {
        let disk = SimDisk::new(0);
        let options = internal::with_fs(Options::new().layout(layout), Arc::new(disk.clone()));
        let store = internal::simulated(options, 0).open("/store").unwrap();
        let family = store.family("f").unwrap();
        family.set("k", "v").unwrap();
        store.checkpoint().unwrap();
        family.set("later", "v").unwrap();
        let snapshot = family.tenant().snapshot().unwrap();
        end(&store);

        let (calls, open_files) = (Arc::new(AtomicUsize::new(0)), disk.open_files());
        let count = calls.clone();
        disk.set_hook(move |_, _| {
            count.fetch_add(1, SeqCst);
            None
        });
        drop(snapshot);
        assert_eq!((calls.load(SeqCst), disk.open_files()), (0, open_files));
        internal::tick(&store);
        while internal::run_job(&store) {}
        let named_bytes = disk.after_kill().used_bytes();
        assert_eq!(disk.used_bytes(), named_bytes, "a deleted file is still open");
    }
}

#[test]
fn dropping_a_snapshot_does_no_io_after_a_compaction() {
    dropping_does_no_io_after(|store| store.compact().unwrap());
}

#[test]
fn dropping_a_snapshot_does_no_io_after_its_tenant_was_dropped() {
    dropping_does_no_io_after(|store| assert!(store.drop_tenant("default").unwrap()));
}

#[cfg(feature = "tokio")]
#[test]
fn a_waker_may_drop_the_last_handle() {
    use std::task::{Context, Wake, Waker};
    /// Holds the future, and so the last handles.
    struct Task(std::sync::Mutex<Option<std::pin::Pin<Box<dyn Future<Output = ()> + Send>>>>);
    impl Wake for Task {
        fn wake(self: Arc<Task>) {
            drop(self.0.lock().unwrap().take());
        }
    }
    for site in sites() {
        ends(move || {
            let adjust = |options: Options| options.durability(data_bridge_kv::Durability::Sync);
            let store = site.open_with(|options| internal::simulated(adjust(options), 0));
            let family = store.family("f").unwrap();
            family.set("k", "old").unwrap();
            let (family, closer) = (family.to_async(), store.clone());
            let mut write = Box::pin(async move {
                let _closes = CloseOnDrop(closer);
                family.set("k", "new").await.unwrap();
            });
            let task = Arc::new(Task(None.into()));
            let waker = Waker::from(task.clone());
            assert!(write.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            *task.0.lock().unwrap() = Some(write);
            // The checkpoint leads the sync that the task awaits, under the base's lock.
            let _ = store.checkpoint();
            while internal::run_job(&store) {}
            assert_eq!(get(&site.open().family("f").unwrap(), "k").unwrap(), "new");
        });
    }
}

/// Does what dropping the last handle does, though the test keeps one to drive the store.
#[cfg(feature = "tokio")]
struct CloseOnDrop(Store);

#[cfg(feature = "tokio")]
impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.clone().close().unwrap();
    }
}
