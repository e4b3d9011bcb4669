//! The handle of a store that ships.

use super::shipping::drive;
use super::status::Status;
use crate::objects::Bucket;
use crate::settings::Settings;
use crate::write::Writer;
use data_bridge_kv::internal::Replica;
use data_bridge_kv::{Error, ErrorKind, RemoteState, Result, Store};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

const TIME_TO_DROP: Duration = Duration::from_secs(5);

/// A store, and the threads that ship it. [`Remote::ship`](crate::Remote::ship) makes one.
///
/// Dropping it is [`Shipper::close`] with five seconds, and without the error.
#[derive(derive_more::Debug)]
#[debug("Shipper({})", status.url)]
#[must_use = "dropping it closes the store"]
pub struct Shipper {
    replica: Replica,
    bucket: Arc<Bucket>,
    pub(crate) status: Arc<Status>,
    thread: Option<JoinHandle<()>>,
}

impl Shipper {
    pub(crate) fn run(writer: Writer, bucket: Arc<Bucket>, settings: &Settings) -> Result<Shipper> {
        let (replica, unshipped_us) = (writer.replica.clone(), writer.unshipped_us.clone());
        let (clock, driven, interval) = (replica.clone(), bucket.clone(), settings.interval);
        let lag = move || {
            Duration::from_micros(clock.now_us().saturating_sub(unshipped_us.load(Relaxed)))
        };
        let (status, thread) = Status::spawn(
            (&replica, bucket.clone(), &settings.url),
            (RemoteState::Shipping, lag),
            move |status| drive(writer, status, &driven, interval),
        )?;
        Ok(Shipper { replica, bucket, status, thread: Some(thread) })
    }

    /// The store. Its [`stats`](Store::stats) tell how shipping is going.
    #[must_use]
    pub fn store(&self) -> &Store {
        &self.replica.store
    }

    /// Waits until every write that has returned would survive the loss of the machine.
    ///
    /// It does not wait for the end of the interval, so it can cost a request. Waits that come
    /// close together share one.
    ///
    /// # Errors
    ///
    /// `Io` once `timeout` has passed; shipping goes on. `ReadOnly` if the store has been fenced.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.status.wait(timeout, self.status.ticket(None)).ok_or_else(|| self.late(timeout, ""))?
    }

    /// [`Shipper::wait`] for one tenant's writes, so that another's snapshot does not hold it up.
    pub fn wait_for(&self, tenant: &str, timeout: Duration) -> Result<()> {
        let shipped = self.status.wait(timeout, self.status.ticket(Some(tenant)));
        shipped.ok_or_else(|| self.late(timeout, ""))?
    }

    fn late(&self, timeout: Duration, advice: &str) -> Error {
        let why = self.status.read(|state| match (&state.failure, state.behind.first()) {
            (Some(error), _) => error.to_string(),
            (None, Some(name)) => format!("tenant {name:?} is still being copied"),
            (None, None) => "the request is still under way".to_owned(),
        });
        let url = &self.status.url;
        let message = format!("some changes have not reached {url} in {timeout:?} ({why}){advice}");
        Error::new(ErrorKind::Io, message)
    }

    /// Refuses further writes, ships the last ones, and closes the store. Any machine can then
    /// start to ship without taking over.
    ///
    /// # Errors
    ///
    /// As for [`Shipper::wait`]. The store is closed all the same, and keeps its changes for its next start.
    pub fn close(mut self, timeout: Duration) -> Result<()> {
        self.stop(timeout)
    }

    fn stop(&mut self, timeout: Duration) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.replica.stop_writes();
        self.status.change(|state| state.is_closing = true);
        let advice = "; a store on a disk ships them at its next start";
        let end = self.status.wait(timeout, |state| state.end.clone());
        let shipped = end.unwrap_or_else(|| Err(self.late(timeout, advice)));
        self.bucket.abort();
        // The thread catches its own panics.
        let _ = thread.join();
        self.replica.store.clone().close().and(shipped)
    }
}

impl Drop for Shipper {
    fn drop(&mut self) {
        if let Err(error) = self.stop(TIME_TO_DROP) {
            tracing::warn!(%error, "a shipper was dropped before it had finished");
        }
    }
}
