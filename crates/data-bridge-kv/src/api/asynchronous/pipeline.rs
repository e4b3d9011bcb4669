//! Runs calls from a task: on its own thread if they need no wait, and else on tokio's blocking
//! pool. Either way the task itself awaits the sync, so that takes no thread.

use crate::api::tenant::Tenant;
use crate::engine::volume::tasks::poll_durable;
use crate::engine::{Call, Deferred, PendingSync, TenantState};
use crate::model::{Error, ErrorKind, Result};
use crate::observe::{Observed, Stage};
use std::borrow::{Borrow, BorrowMut};
use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// Runs `work` on the blocking pool. A panic in it resumes here.
pub async fn spawn<T: Send + 'static>(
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
    deferred: Deferred,
}

/// Finishes the observed calls of a tenant when it is dropped, so a cancelled call counts too.
struct Finisher<T: Borrow<TenantState>, D: BorrowMut<Deferred>>(T, D);

impl<T: Borrow<TenantState>, D: BorrowMut<Deferred>> Drop for Finisher<T, D> {
    #[inline]
    fn drop(&mut self) {
        let calls = self.1.borrow_mut().observed.drain(..);
        calls.for_each(|call| self.0.borrow().finish_call(&call));
    }
}

impl Pipeline {
    /// Runs `work` on this thread. `None` if it would have to wait, and so has changed nothing.
    /// `work` must pass errors on, and make at most one write, as its last call.
    pub fn attempt<T>(&mut self, work: impl FnOnce(Call<'_>) -> Result<T>) -> Option<Result<T>> {
        let earlier = self.deferred.observed.len();
        let deferred = RefCell::new(std::mem::take(&mut self.deferred));
        let outcome = work(Call { may_block: false, deferred: Some(&deferred), ..Call::BLOCKING });
        self.deferred = deferred.into_inner();
        if outcome.as_ref().is_err_and(Error::is_would_block) {
            self.deferred.observed.truncate(earlier);
            return None;
        }
        Some(outcome)
    }

    /// Runs `work` on one of the blocking threads that the tenant may take.
    pub async fn offload<T: Send + 'static>(
        &mut self,
        tenant: &Tenant,
        work: impl FnOnce(Call<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = tenant.state.clone();
        let queued_at = state.env.observer.wants_calls().then(Instant::now);
        let (outcome, mut left) = with_thread(&tenant.state, move |call| {
            let deferred = RefCell::new(Deferred { queued_at, ..Deferred::default() });
            let outcome = work(Call { deferred: Some(&deferred), ..call });
            (outcome, Finisher(state, deferred.into_inner()))
        })
        .await?;
        left.1.syncs.drain(..).for_each(|sync| sync.add_to(&mut self.deferred.syncs));
        self.deferred.observed.append(&mut left.1.observed);
        outcome
    }

    /// Waits until all that was written or read is as durable as the store promises.
    pub async fn await_syncs(&mut self, tenant: &Tenant) -> Result<()> {
        let (tenant, observer) = (&*tenant.state, &tenant.state.env.observer);
        let Finisher(_, deferred) = &mut Finisher(tenant, &mut self.deferred);
        let waited = |time| observer.waited(Stage::Sync, tenant.meter.place(), time);
        while let Some(PendingSync { open, seq }) = deferred.syncs.last() {
            let began = observer.wants_waits().then(Instant::now);
            let outcome = poll_fn(|context| poll_durable(open, *seq, context.waker())).await;
            deferred.syncs.pop();
            // Each call that shares the sync has waited for it, but not while later calls were at work.
            if let Some(time) = began.map(|began| began.elapsed()) {
                (0..deferred.observed.len().max(1)).for_each(|_| waited(time));
            }
            deferred.observed.iter_mut().for_each(Observed::leave);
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
