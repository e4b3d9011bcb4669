//! A scan, for tasks.

use super::offload;
use crate::engine::{Engine, TenantState, View};
use crate::{Result, Value};
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

const FIRST_BATCH: usize = 16;
const MAX_BATCH: usize = 256;

type Rows<T> = Box<dyn DoubleEndedIterator<Item = Result<T>> + Send>;
type Batch<T> = (Rows<T>, Vec<Result<T>>, usize);
type Refill<T> = Pin<Box<dyn Future<Output = Result<Batch<T>>> + Send>>;

/// A [`Scan`](crate::Scan) for tokio. It reads ahead in small batches, on a blocking thread.
/// Dropping one of its futures loses no row.
#[must_use = "a scan reads nothing until it is awaited"]
pub struct AsyncScan<T = (Value, Value)> {
    owner: (Arc<Engine>, Arc<TenantState>),
    /// `None` while a batch is being read, and at the end.
    rows: Option<Rows<T>>,
    refill: Option<Refill<T>>,
    /// Rows read ahead from the front, and from the back.
    ahead: [VecDeque<Result<T>>; 2],
    batch_size: usize,
}

impl<T: Send + 'static> AsyncScan<T> {
    pub(crate) fn new(
        view: &View,
        rows: impl DoubleEndedIterator<Item = Result<T>> + Send + 'static,
    ) -> Self {
        let (owner, ahead) = ((view.engine.clone(), view.tenant.clone()), Default::default());
        AsyncScan {
            owner,
            rows: Some(Box::new(rows)),
            refill: None,
            ahead,
            batch_size: FIRST_BATCH,
        }
    }

    /// The next row from the front.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.take(0).await
    }

    /// The next row from the back.
    pub async fn next_back(&mut self) -> Option<Result<T>> {
        self.take(1).await
    }

    async fn take(&mut self, end: usize) -> Option<Result<T>> {
        loop {
            if let Some(row) = self.ahead[end].pop_front() {
                return Some(row);
            }
            if let Some(rows) = self.rows.take() {
                self.refill =
                    Some(Box::pin(read_batch(self.owner.clone(), rows, end, self.batch_size)));
                self.batch_size = MAX_BATCH.min(self.batch_size * 2);
            }
            let Some(refill) = &mut self.refill else { return self.ahead[1 - end].pop_back() };
            let refilled = refill.await;
            self.refill = None;
            match refilled {
                Ok((rows, batch, read_end)) => {
                    self.rows = (!batch.is_empty()).then_some(rows);
                    self.ahead[read_end].extend(batch);
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

async fn read_batch<T: Send + 'static>(
    (engine, tenant): (Arc<Engine>, Arc<TenantState>),
    mut rows: Rows<T>,
    end: usize,
    count: usize,
) -> Result<Batch<T>> {
    offload((&engine, &tenant), move || {
        // Rows may be huge, and time is the one measure of that which every row type has.
        let (began, mut batch) = (std::time::Instant::now(), Vec::new());
        while batch.is_empty() || (batch.len() < count && began.elapsed().as_millis() < 1) {
            let Some(row) = (if end == 0 { rows.next() } else { rows.next_back() }) else { break };
            batch.push(row);
        }
        Ok((rows, batch, end))
    })
    .await
}

impl<T> fmt::Debug for AsyncScan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncScan").field("tenant", &self.owner.1.name).finish_non_exhaustive()
    }
}
