//! What a driving thread shares with its handle, and with whoever waits for it.

use crate::objects::Bucket;
use data_bridge_kv::internal::Replica;
use data_bridge_kv::{Error, ErrorKind, RemoteState, RemoteStats, Result};
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

#[derive(Debug, Default)]
pub struct State {
    /// Each wait takes the next ticket. A pass serves all that were taken before it began.
    pub tickets: u64,
    pub served: u64,
    /// The tenants of which the last pass could not ship everything.
    pub behind: BTreeSet<String>,
    /// Whether every tenant has been shipped once. Nothing can be restored before that.
    pub is_whole: bool,
    pub is_closing: bool,
    pub failure: Option<Error>,
    failures: u64,
    /// How the thread has ended.
    pub end: Option<Result<()>>,
}

#[derive(Debug)]
pub struct Status {
    pub url: String,
    state: Mutex<State>,
    changed: Condvar,
    changed_for_tasks: Notify,
}

impl Status {
    /// Starts `drive` on a thread of its own, and has the store's stats tell of it.
    pub fn spawn(
        (replica, bucket, url): (&Replica, Arc<Bucket>, &str),
        (role, lag): (RemoteState, impl Fn() -> Duration + Send + Sync + 'static),
        drive: impl FnOnce(&Status) -> Result<()> + Send + 'static,
    ) -> Result<(Arc<Status>, JoinHandle<()>)> {
        let (state, changed, changed_for_tasks) = Default::default();
        let status = Arc::new(Status { url: url.to_owned(), state, changed, changed_for_tasks });
        let (driven, reported) = (status.clone(), status.clone());
        let thread = std::thread::Builder::new().name(format!("dbkv-{role}")).spawn(move || {
            let panicked = |_| Err(Error::new(ErrorKind::Io, format!("{role} has panicked")));
            let end = catch_unwind(AssertUnwindSafe(|| drive(&driven))).unwrap_or_else(panicked);
            if let Some(error) = end.as_ref().err().filter(|it| it.kind() != ErrorKind::Closed) {
                tracing::error!(%error, "{role} has stopped");
            }
            driven.change(|state| state.end = Some(end));
        });
        let thread = thread.map_err(cannot_start_thread)?;
        replica.report_with(move || {
            let (state, mut stats) = (reported.state.lock(), RemoteStats::default());
            let ending = state.end.as_ref().and_then(|end| end.as_ref().err());
            stats.state = if state.end.is_some() { RemoteState::Stopped } else { role };
            stats.lag_ms = lag().as_millis() as u64;
            stats.failure = ending.or(state.failure.as_ref()).map(Error::to_string);
            stats.failures = state.failures;
            (stats.requests, stats.bytes) = bucket.traffic();
            stats
        });
        Ok((status, thread))
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.changed.notify_all();
        self.changed_for_tasks.notify_waiters();
        outcome
    }

    /// Notes how an attempt went. Only the start and the end of a row of failures are logged.
    pub fn note(&self, failure: Option<Error>, is_new: bool) {
        let mut state = self.state.lock();
        state.failures += u64::from(failure.is_some() && is_new);
        let before = std::mem::replace(&mut state.failure, failure.clone());
        drop(state);
        match (before, failure) {
            (None, Some(error)) => tracing::warn!(%error, "object storage is failing; trying on"),
            (Some(_), None) => tracing::info!(url = self.url, "object storage works again"),
            _ => {}
        }
    }

    /// `None` if `look` has found nothing in time.
    pub fn wait<T>(&self, timeout: Duration, look: impl Fn(&State) -> Option<T>) -> Option<T> {
        let (deadline, mut state) = (Instant::now().checked_add(timeout), self.state.lock());
        loop {
            match (look(&state), deadline) {
                (None, None) => self.changed.wait(&mut state),
                (None, Some(deadline)) if Instant::now() < deadline => {
                    self.changed.wait_until(&mut state, deadline);
                }
                (found, _) => return found,
            }
        }
    }

    async fn wait_in_task<T>(&self, look: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = self.changed_for_tasks.notified();
            if let Some(found) = self.read(&look) {
                return found;
            }
            changed.await;
        }
    }

    /// Takes a ticket. The closure says whether all earlier writes, or those of `tenant`, have been shipped.
    pub fn ticket<'a>(
        &self,
        tenant: Option<&'a str>,
    ) -> impl Fn(&State) -> Option<Result<()>> + use<'a> {
        let ticket = self.change(|state| {
            state.tickets += 1;
            state.tickets
        });
        move |state| {
            let is_behind = tenant.map_or(!state.behind.is_empty(), |it| state.behind.contains(it));
            (state.served >= ticket && state.is_whole && !is_behind)
                .then_some(Ok(()))
                .or_else(|| state.end.clone())
        }
    }

    pub async fn shipped(&self, tenant: Option<&str>) -> Result<()> {
        self.wait_in_task(self.ticket(tenant)).await
    }
}

pub fn cannot_start_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}"))
}

/// The pause after so many failures in a row.
pub fn backoff(interval: Duration, failures: u32) -> Duration {
    interval.min(Duration::from_secs(1)) * failures.min(5)
}
