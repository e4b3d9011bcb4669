//! A watcher, for tasks.

use super::family::AsyncFamily;
use super::pipeline::{spawn, spawn_cancellable};
use super::snapshot::AsyncSnapshot;
use super::tenant::AsyncTenant;
use crate::api::watch::Selection;
use crate::{Commit, Position, Result, Tenant, Watch};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

impl AsyncTenant {
    /// See [`Tenant::watch`].
    pub async fn watch(&self, after: Option<Position>) -> Result<AsyncWatch> {
        AsyncWatch::open(&self.0, Selection::default(), after).await
    }

    /// See [`Tenant::snapshot_with_position`].
    pub async fn snapshot_with_position(&self) -> Result<(AsyncSnapshot, Position)> {
        let (snapshot, position) =
            self.0.offload(|call, tenant| tenant.snapshot_with_position_in(call)).await?;
        Ok((AsyncSnapshot(snapshot), position))
    }
}

impl AsyncFamily {
    /// See [`Family::watch`](crate::Family::watch).
    pub async fn watch(
        &self,
        prefix: impl AsRef<[u8]>,
        after: Option<Position>,
    ) -> Result<AsyncWatch> {
        AsyncWatch::open(&self.0.tenant, self.0.selection(prefix.as_ref()), after).await
    }
}

type Fetching = Pin<Box<dyn Future<Output = Result<(Watch, Result<bool>)>> + Send + Sync>>;

enum State {
    Ready(Watch),
    /// A blocking thread has the watcher.
    Fetching(Fetching),
    Ended,
}

/// A [`Watch`] for tokio, which is also a `futures::Stream`. It takes no thread while it waits for a
/// change, and dropping one of its futures loses none.
#[derive(derive_more::Debug)]
#[debug("AsyncWatch({position})")]
#[must_use = "the changes are read by calling `next`"]
pub struct AsyncWatch {
    state: State,
    position: Position,
}

impl AsyncWatch {
    pub(crate) async fn open(
        tenant: &Tenant,
        selection: Selection,
        after: Option<Position>,
    ) -> Result<AsyncWatch> {
        let tenant = tenant.clone();
        let watch =
            spawn_cancellable(move |call| Watch::open(call, &tenant, selection, after)).await?;
        Ok(AsyncWatch { position: watch.reached(), state: State::Ready(watch) })
    }

    /// See [`Watch::reached`].
    pub fn reached(&self) -> Position {
        self.position
    }

    /// The next commit. It is `None` only after an error.
    pub async fn next(&mut self) -> Option<Result<Commit>> {
        poll_fn(|context| self.poll(context)).await
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Commit>>> {
        let budget = ready!(tokio::task::coop::poll_proceed(context));
        let next = ready!(self.try_poll(context)).inspect_err(|_| self.state = State::Ended);
        budget.made_progress();
        Poll::Ready(next.transpose())
    }

    fn try_poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Commit>>> {
        loop {
            match &mut self.state {
                State::Ready(watch) => {
                    let commit = watch.take()?;
                    self.position = watch.reached();
                    if commit.is_some() {
                        return Poll::Ready(Ok(commit));
                    }
                    if !watch.reader()?.poll(context.waker()) {
                        return Poll::Pending;
                    }
                    if let State::Ready(mut watch) =
                        std::mem::replace(&mut self.state, State::Ended)
                    {
                        self.state = State::Fetching(Box::pin(spawn(move || {
                            let fetched = watch.fetch();
                            Ok((watch, fetched))
                        })));
                    }
                }
                State::Fetching(fetching) => {
                    let (watch, fetched) = ready!(fetching.as_mut().poll(context))?;
                    self.state = State::Ready(fetched.map(|_| watch)?);
                }
                State::Ended => return Poll::Ready(Ok(None)),
            }
        }
    }
}

impl futures_core::Stream for AsyncWatch {
    type Item = Result<Commit>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Commit>>> {
        self.get_mut().poll(context)
    }
}
