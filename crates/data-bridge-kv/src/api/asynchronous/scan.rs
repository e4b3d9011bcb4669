//! A scan, for tasks.

use super::pipeline::with_thread;
use crate::engine::{TenantState, View};
use crate::{Result, Value};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FIRST_BATCH: usize = 16;
const MAX_BATCH: usize = 256;
/// Rows may be huge, and time is the one measure of that which every row type has.
const BATCH_TIME: Duration = Duration::from_millis(1);
const FRONT: usize = 0;
const BACK: usize = 1;

/// A [`Scan`](crate::Scan) for tokio. It reads ahead in small batches, on a blocking thread.
/// Dropping one of its futures loses no row.
#[derive(derive_more::Debug)]
#[debug("AsyncScan({:?})", tenant.name)]
#[must_use = "a scan reads nothing until it is awaited"]
pub struct AsyncScan<T = (Value, Value)> {
    tenant: Arc<TenantState>,
    /// Shared with the blocking pool, so a batch is kept even if its caller was cancelled.
    reader: Arc<Mutex<ReadAhead<T>>>,
}

struct ReadAhead<T> {
    /// `None` at the end.
    rows: Option<Box<dyn DoubleEndedIterator<Item = Result<T>> + Send>>,
    /// From the front, and from the back.
    ahead: [VecDeque<Result<T>>; 2],
    batch_size: usize,
}

impl<T> ReadAhead<T> {
    /// `None` if a batch must be read first.
    fn take(&mut self, end: usize) -> Option<Option<Result<T>>> {
        match self.ahead[end].pop_front() {
            None if self.rows.is_some() => None,
            row => Some(row.or_else(|| self.ahead[1 - end].pop_back())),
        }
    }

    fn refill(&mut self, end: usize) {
        let (began, ahead) = (Instant::now(), &mut self.ahead[end]);
        while ahead.is_empty() || (ahead.len() < self.batch_size && began.elapsed() < BATCH_TIME) {
            let rows = self.rows.as_mut();
            match rows.and_then(|rows| if end == FRONT { rows.next() } else { rows.next_back() }) {
                Some(row) => ahead.push_back(row),
                None => return self.rows = None,
            }
        }
        self.batch_size = MAX_BATCH.min(self.batch_size * 2);
    }
}

impl<T: Send + 'static> AsyncScan<T> {
    pub(crate) fn new(
        view: &View,
        rows: impl DoubleEndedIterator<Item = Result<T>> + Send + 'static,
    ) -> Self {
        let (rows, ahead) = (Some(Box::new(rows) as _), Default::default());
        let reader = Arc::new(Mutex::new(ReadAhead { rows, ahead, batch_size: FIRST_BATCH }));
        AsyncScan { tenant: view.tenant.clone(), reader }
    }

    /// The next row from the front.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.take(FRONT).await
    }

    /// The next row from the back.
    pub async fn next_back(&mut self) -> Option<Result<T>> {
        self.take(BACK).await
    }

    async fn take(&mut self, end: usize) -> Option<Result<T>> {
        loop {
            if let Some(row) = self.reader.try_lock().and_then(|mut reader| reader.take(end)) {
                return row;
            }
            let reader = self.reader.clone();
            if let Err(error) = with_thread(&self.tenant, move |_| reader.lock().refill(end)).await
            {
                // The runtime is gone, and so an error is the last item here too.
                self.reader.lock().rows = None;
                return Some(Err(error));
            }
        }
    }
}
