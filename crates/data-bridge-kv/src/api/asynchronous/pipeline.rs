//! Runs calls from a task: on its own thread if they need no wait, and else on tokio's blocking
//! pool. Either way the task itself awaits the sync, so that takes no thread.

use crate::api::tenant::Tenant;
use crate::engine::volume::tasks::poll_durable;
use crate::engine::{Call, PendingSync, TenantState};
use crate::model::{Error, ErrorKind, Result};
use crate::observe::{Place, Stage};
use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// Runs `work` on the blocking pool. A panic in it resumes here.
pub(crate) async fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = tokio::runtime::Handle::try_current();
    let runtime =
        runtime.map_err(|_| Error::invalid("the async API must run on a tokio runtime"))?;
    runtime.spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(shutting_down()),
    })
}

fn shutting_down() -> Error {
    Error::new(ErrorKind::Closed, "the tokio runtime is shutting down")
}

/// Tells the blocking thread that its future was dropped.
#[derive(Default)]
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// As [`spawn`], but if the future is dropped before `work` has written, it never does.
pub(crate) async fn spawn_cancellable<T: Send + 'static>(
    work: impl FnOnce(Call<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let guard = CancelOnDrop::default();
    let cancelled = guard.0.clone();
    spawn(move || work(Call { cancelled: Some(&cancelled), ..Call::BLOCKING })).await
}

/// Internal: calls of one task that share one wait for their syncs.
#[derive(Debug, Default)]
pub struct Pipeline {
    syncs: Vec<PendingSync>,
}

impl Pipeline {
    /// Runs `work` on this thread. `None` if it would have to wait, and so has changed nothing.
    /// `work` must pass errors on, and make at most one write, as its last call.
    pub fn attempt<T>(&mut self, work: impl FnOnce(Call<'_>) -> Result<T>) -> Option<Result<T>> {
        let syncs = RefCell::new(std::mem::take(&mut self.syncs));
        let outcome = work(Call { may_block: false, cancelled: None, deferred: Some(&syncs) });
        self.syncs = syncs.into_inner();
        (!outcome.as_ref().is_err_and(Error::is_would_block)).then_some(outcome)
    }

    /// Runs `work` on one of the blocking threads that the tenant may take.
    pub async fn offload<T: Send + 'static>(
        &mut self,
        tenant: &Tenant,
        work: impl FnOnce(Call<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (outcome, syncs) = with_thread(&tenant.state, move |call| {
            let syncs = RefCell::default();
            (work(Call { deferred: Some(&syncs), ..call }), syncs.into_inner())
        })
        .await?;
        syncs.into_iter().for_each(|sync| sync.add_to(&mut self.syncs));
        outcome
    }

    /// Waits until all that was written or read is as durable as the store promises.
    pub async fn await_syncs(&mut self, tenant: &Tenant) -> Result<()> {
        let observer = &tenant.state.env.observer;
        while let Some(PendingSync { open, seq }) = self.syncs.last() {
            let began = observer.is_on().then(Instant::now);
            let outcome = poll_fn(|context| poll_durable(open, *seq, context.waker())).await;
            self.syncs.pop();
            if let Some(began) = began {
                observer.waited(Stage::Sync, Place::tenant(tenant.name()), began.elapsed());
            }
            outcome?;
        }
        Ok(())
    }
}

/// Runs `work` on the blocking pool, once the tenant may take another thread.
pub(crate) async fn with_thread<T: Send + 'static>(
    tenant: &TenantState,
    work: impl FnOnce(Call<'_>) -> T + Send + 'static,
) -> Result<T> {
    let permit = tenant.threads.clone().acquire_owned().await.map_err(|_| shutting_down())?;
    spawn_cancellable(move |call| {
        let _permit = permit;
        Ok(work(call))
    })
    .await
}

impl Tenant {
    /// One whole call. It tries `work` on this thread and, if that would wait, on a blocking one.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        mut work: impl FnMut(Call<'_>, &Tenant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // A task whose calls all complete at once must still yield to the others now and then.
        tokio::task::coop::consume_budget().await;
        let mut pipeline = Pipeline::default();
        match pipeline.attempt(|call| work(call, self)) {
            Some(outcome) => pipeline.await_syncs(self).await.and(outcome),
            None => self.offload(work).await,
        }
    }

    /// One whole call that always takes a blocking thread.
    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce(Call<'_>, &Tenant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut pipeline, tenant) = (Pipeline::default(), self.clone());
        let outcome = pipeline.offload(self, move |call| work(call, &tenant)).await;
        pipeline.await_syncs(self).await.and(outcome)
    }
}
