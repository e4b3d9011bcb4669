//! A condition variable that, like parking_lot's, never wakes a thread without cause. A lost
//! wake-up therefore ends as a deadlock, which shuttle reports.

use crate::MutexGuard;
use crate::schedule::{Parked, switch};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
struct Sleeper {
    notified: AtomicBool,
    parked: Parked,
}

#[derive(Debug, Default)]
pub struct Condvar(Mutex<VecDeque<Arc<Sleeper>>>);

impl Condvar {
    pub const fn new() -> Condvar {
        Condvar(Mutex::new(VecDeque::new()))
    }

    fn enqueue(&self) -> Arc<Sleeper> {
        let sleeper = Arc::<Sleeper>::default();
        self.0.lock().unwrap().push_back(sleeper.clone());
        sleeper
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        let sleeper = self.enqueue();
        let notified = || sleeper.notified.load(SeqCst).then_some(());
        MutexGuard::unlocked(guard, || sleeper.parked.until(notified));
    }

    /// The engine reads the real clock, so the deadline is real too.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) {
        let sleeper = self.enqueue();
        MutexGuard::unlocked(guard, || {
            while !sleeper.notified.load(SeqCst) && Instant::now() < deadline {
                switch();
            }
            self.0.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &sleeper));
        });
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) {
        self.wait_until(guard, Instant::now() + timeout);
    }

    pub fn notify_one(&self) {
        self.notify(1);
    }

    pub fn notify_all(&self) {
        self.notify(usize::MAX);
    }

    fn notify(&self, most: usize) {
        let mut queue = self.0.lock().unwrap();
        let count = most.min(queue.len());
        let woken = Vec::from_iter(queue.drain(..count));
        drop(queue);
        for sleeper in woken {
            sleeper.notified.store(true, SeqCst);
            sleeper.parked.wake_all();
        }
    }
}
