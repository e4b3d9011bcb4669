//! The handle of a store that follows, and its thread.

use super::status::{Status, backoff};
use crate::copy::Follow;
use crate::objects::Bucket;
use data_bridge_kv::{ErrorKind, RemoteState, Result, Store};
use parking_lot::Mutex;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const POLLS_IN_AN_INTERVAL: u32 = 4;
/// After so many polls in vain it lists the packs, in case the next one has been deleted.
const POLLS_BETWEEN_LISTINGS: u32 = 240;
/// A listing is dear, so in between it only sees whether its own pack is still there.
const POLLS_BETWEEN_CHECKS: u32 = 12;

/// A read-only store, and the thread that keeps it current. [`Remote::follow`](crate::Remote::follow) makes one.
///
/// Dropping it closes the store.
#[derive(derive_more::Debug)]
#[debug("Follower({})", status.url)]
#[must_use = "dropping it closes the store"]
pub struct Follower {
    store: Store,
    bucket: Arc<Bucket>,
    status: Arc<Status>,
    thread: Option<JoinHandle<()>>,
}

impl Follower {
    pub(crate) fn run(follow: Follow, bucket: Arc<Bucket>) -> Result<Follower> {
        let (replica, url) = (follow.replica.clone(), follow.log.url.clone());
        let current_at = Arc::new(Mutex::new(Instant::now()));
        let reported = current_at.clone();
        let (status, thread) = Status::spawn(
            (&replica, bucket.clone(), &url),
            (RemoteState::Following, move || reported.lock().elapsed()),
            move |status| drive(follow, status, &current_at),
        )?;
        Ok(Follower { store: replica.store, bucket, status, thread: Some(thread) })
    }

    /// The store. A write fails with `ReadOnly`, and so does opening a tenant or a family that the
    /// writer has not made. Its [`stats`](Store::stats) tell how far behind it is.
    #[must_use]
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Stops following, and closes the store. It can later follow on, or take over.
    pub fn close(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.status.change(|state| state.is_closing = true);
        self.bucket.abort();
        // The thread catches its own panics.
        let _ = thread.join();
        let end = self.status.read(|state| state.end.clone());
        self.store.clone().close().and(end.unwrap_or(Ok(())))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!(%error, "a follower did not close cleanly");
        }
    }
}

/// `current_at` is when it last had all that was shipped.
fn drive(mut follow: Follow, status: &Status, current_at: &Mutex<Instant>) -> Result<()> {
    let (interval, mut pause) = (follow.settings.interval, Duration::ZERO);
    let (mut polls_in_vain, mut failures) = (0, 0);
    while status.wait(pause, |state| state.is_closing.then_some(())).is_none() {
        let (began, lists) = (Instant::now(), polls_in_vain >= POLLS_BETWEEN_LISTINGS);
        let outcome = match polls_in_vain % POLLS_BETWEEN_CHECKS {
            _ if lists => follow.look_again(),
            0 if polls_in_vain > 0 => follow.check_and_step(),
            _ => follow.step(),
        };
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        (pause, polls_in_vain) = match &outcome {
            Ok(true) => (Duration::ZERO, 0),
            Ok(false) => {
                *current_at.lock() = began.checked_sub(follow.longest_break()).unwrap_or(began);
                (interval / POLLS_IN_AN_INTERVAL, if lists { 0 } else { polls_in_vain + 1 })
            }
            Err(error) if error.kind() == ErrorKind::Closed => break,
            // The failure may have outlasted the retention.
            Err(_) => (backoff(interval, failures), POLLS_BETWEEN_LISTINGS),
        };
        status.note(outcome.err(), true);
    }
    follow.settle()
}
