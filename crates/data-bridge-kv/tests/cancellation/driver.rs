//! Polls a future by hand. The blocking pool and the store's jobs run only when they are told to,
//! so the future stops at every place where it can.

use data_bridge_kv::{AsyncTenant, Store, internal};
use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Waker};
use tokio::runtime::{Builder, Runtime};

/// No call waits more often than this.
const MAX_WAITS: usize = 20;

pub struct Driver {
    /// Dropping it lets the pool's one thread go on.
    hold: RefCell<Option<Sender<()>>>,
    runtime: Runtime,
}

impl Driver {
    pub fn new() -> Driver {
        let runtime = Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let driver = Driver { hold: RefCell::default(), runtime };
        driver.advance(None);
        driver
    }

    pub fn poll<T>(&self, future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
        let _entered = self.runtime.enter();
        future.poll(&mut Context::from_waker(Waker::noop()))
    }

    /// Runs all that is queued, and whatever that queues.
    pub fn advance(&self, store: Option<&Store>) {
        self.hold.take();
        for _ in 0..2 {
            self.runtime.block_on(self.runtime.spawn_blocking(|| ())).unwrap();
        }
        let (hold, held) = channel();
        self.runtime.spawn_blocking(move || held.recv());
        self.hold.replace(Some(hold));
        while store.is_some_and(internal::run_job) {}
    }

    pub fn complete<T>(&self, store: Option<&Store>, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        for _ in 0..MAX_WAITS {
            match self.poll(future.as_mut()) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.advance(store),
            }
        }
        panic!("a call never ended");
    }

    /// Drops `future` at an await: at an even `point` before what it awaits has happened, and at
    /// an odd one after. It first queues behind other calls of `tenant`. `false` if it ended first.
    pub fn cancel_at(
        &self,
        point: usize,
        store: Option<&Store>,
        tenant: Option<&AsyncTenant>,
        future: impl Future,
    ) -> bool {
        let mut others = Vec::new();
        while let Some(tenant) = tenant.filter(|it| internal::free_threads(it.blocking()) > 0) {
            others.push(Box::pin(tenant.stats()));
            assert!(self.poll(others.last_mut().unwrap().as_mut()).is_pending());
        }
        let mut future = pin!(future);
        for step in 0..=point {
            if step % 2 == 1 {
                self.advance(store);
            } else if self.poll(future.as_mut()).is_ready() {
                self.advance(store);
                return false;
            }
        }
        true
    }
}
