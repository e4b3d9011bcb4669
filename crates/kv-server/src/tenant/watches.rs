//! Who watches which key. A write raises the flags of its key's watchers before it is acknowledged.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use crate::limits::DATABASES;

pub type Flag = Arc<AtomicBool>;
type Watchers = HashMap<Vec<u8>, Vec<Flag>>;

#[derive(Debug, Default)]
pub struct Watches {
    /// Lets writers skip the lock while nobody watches.
    count: AtomicUsize,
    by_database: Mutex<[Watchers; DATABASES]>,
}

impl Watches {
    pub fn any(&self) -> bool {
        self.count.load(SeqCst) > 0
    }

    /// False if `flag` watches the key already.
    pub fn add(&self, database: usize, key: &[u8], flag: &Flag) -> bool {
        let mut all = self.by_database.lock();
        let flags = all[database].entry(key.to_vec()).or_default();
        let is_new = !flags.iter().any(|other| Arc::ptr_eq(other, flag));
        if is_new {
            flags.push(flag.clone());
            self.count.fetch_add(1, SeqCst);
        }
        is_new
    }

    /// Undoes one successful `add`.
    pub fn remove(&self, database: usize, key: &[u8], flag: &Flag) {
        let watchers = &mut self.by_database.lock()[database];
        if let Some(flags) = watchers.get_mut(key) {
            flags.retain(|other| !Arc::ptr_eq(other, flag));
            if flags.is_empty() {
                watchers.remove(key);
            }
            self.count.fetch_sub(1, SeqCst);
        }
    }

    pub fn touch(&self, database: usize, key: &[u8]) {
        if self.any() {
            for flag in self.by_database.lock()[database].get(key).into_iter().flatten() {
                flag.store(true, SeqCst);
            }
        }
    }
}
