//! Runs plain calls from a task: inline if they need no wait, and else on tokio's blocking pool.
//! Either way the wait for a sync is left to the task, on a waker.

use crate::engine::call::{self, Call, Debt};
use crate::engine::{Engine, TenantState};
use crate::observe::{Place, Stage};
use crate::{Error, ErrorKind, Result, Tenant};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// Runs `work` on the blocking pool, as a plain call. A panic in it resumes here.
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
struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// As [`spawn`], but if the future is dropped before `work` has written, it never does.
pub(crate) async fn spawn_unless_dropped<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let abandon = Abandon(Arc::default());
    let call = Call { abandoned: Some(abandon.0.clone()), waits: true, ..Call::default() };
    spawn(move || call::run(call, work).0).await
}

/// The syncs that some calls have left to wait for.
#[derive(Debug, Default)]
struct Debts(Vec<Debt>);

impl Debts {
    fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
        let call = Call { inline: true, debts: std::mem::take(&mut self.0), ..Call::default() };
        let outcome;
        (outcome, self.0) = call::run(call, work);
        (!outcome.as_ref().is_err_and(Error::is_would_block)).then_some(outcome)
    }

    async fn offload<T: Send + 'static>(
        &mut self,
        tenant: &TenantState,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = tenant.threads.clone().acquire_owned().await.map_err(|_| shutting_down())?;
        let abandon = Abandon(Arc::default());
        let call = Call { abandoned: Some(abandon.0.clone()), ..Call::default() };
        let (outcome, debts) = spawn(move || {
            let _thread = thread;
            Ok(call::run(call, work))
        })
        .await?;
        debts.into_iter().for_each(|debt| call::add(&mut self.0, debt));
        outcome
    }

    async fn settle(&mut self, engine: &Engine, tenant: &TenantState) -> Result<()> {
        while let Some(debt) = self.0.last() {
            let began = engine.observer.is_on().then(Instant::now);
            let outcome = poll_fn(|context| engine.poll_debt(debt, context.waker())).await;
            self.0.pop();
            if let Some(began) = began {
                engine.observer.waited(Stage::Sync, Place::tenant(&tenant.name), began.elapsed());
            }
            outcome?;
        }
        Ok(())
    }
}

/// One whole call: `inline` and, if that would wait, what `owned` makes. Each must make at most
/// one write, as its last call on the engine.
pub(crate) async fn run<T: Send + 'static, S, F: FnOnce() -> Result<T> + Send + 'static>(
    (engine, tenant): (&Engine, &TenantState),
    mut state: S,
    inline: impl FnOnce(&mut S) -> Result<T>,
    owned: impl FnOnce(S) -> F,
) -> Result<T> {
    // A task whose calls all complete inline must still yield to the others now and then.
    tokio::task::coop::consume_budget().await;
    let mut debts = Debts::default();
    let outcome = match debts.attempt(|| inline(&mut state)) {
        Some(outcome) => outcome,
        None => debts.offload(tenant, owned(state)).await,
    };
    debts.settle(engine, tenant).await.and(outcome)
}

/// One whole call that always takes a blocking thread.
pub(crate) async fn offload<T: Send + 'static>(
    (engine, tenant): (&Engine, &TenantState),
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut debts = Debts::default();
    let outcome = debts.offload(tenant, work).await;
    debts.settle(engine, tenant).await.and(outcome)
}

/// Internal: many calls of one task that share one wait for durability.
#[derive(Debug)]
pub struct Pipeline {
    tenant: Tenant,
    debts: Debts,
}

impl Pipeline {
    /// Its blocking work counts against `tenant`.
    pub fn new(tenant: &Tenant) -> Pipeline {
        Pipeline { tenant: tenant.clone(), debts: Debts::default() }
    }

    /// Runs plain calls inline. `None` if one would wait, in which case it has changed nothing.
    pub fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
        self.debts.attempt(work)
    }

    /// Runs plain calls on the blocking pool.
    pub async fn offload<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.debts.offload(&self.tenant.state, work).await
    }

    /// [`Pipeline::attempt`], and if need be [`Pipeline::offload`]. `work` must pass errors on,
    /// and make at most one write, as its last call.
    pub async fn run<T: Send + 'static>(
        &mut self,
        mut work: impl FnMut() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.attempt(&mut work) {
            Some(outcome) => outcome,
            None => self.offload(work).await,
        }
    }

    /// Waits until all that was written or read is as durable as the store promises.
    pub async fn settle(&mut self) -> Result<()> {
        self.debts.settle(self.tenant.engine(), &self.tenant.state).await
    }
}
