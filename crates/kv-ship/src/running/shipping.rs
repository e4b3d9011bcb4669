//! The thread that says when a writer makes its passes, and runs its jobs on a second thread.

use super::status::{Status, backoff, cannot_start_thread};
use crate::objects::Bucket;
use crate::write::{Done, Writer};
use data_bridge_kv::{Error, ErrorKind, Result};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// It looks for work this often, or ten times an interval. A wait brings a pass forward to then.
const TICK: Duration = Duration::from_millis(100);

pub struct Shipping<'a> {
    writer: Writer,
    status: &'a Status,
    bucket: &'a Bucket,
    interval: Duration,
    job: Option<JoinHandle<Done>>,
    /// When the last pass began that has stored a pack, or when the last that failed ended.
    last_try: Option<Instant>,
    failures: u32,
}

/// Runs until the writer has closed, is fenced or is given up.
pub fn drive(writer: Writer, status: &Status, bucket: &Bucket, interval: Duration) -> Result<()> {
    let mut shipping =
        Shipping { writer, status, bucket, interval, job: None, last_try: None, failures: 0 };
    shipping.run()
}

impl Drop for Shipping<'_> {
    fn drop(&mut self) {
        self.bucket.abort();
        // Whatever it has done is of no use any more.
        let _ = self.job.take().map(JoinHandle::join);
    }
}

impl Shipping<'_> {
    fn run(&mut self) -> Result<()> {
        let tick = TICK.min(self.interval / 10);
        while !self.bucket.is_aborted() {
            self.finish_job()?;
            let asked = self.status.read(|state| (state.tickets, state.is_closing));
            let is_awaited = asked.1 || self.status.read(|state| state.served < asked.0);
            let gap = match () {
                () if self.failures > 0 => backoff(self.interval, self.failures),
                () if self.writer.is_catching_up() => Duration::ZERO,
                () if is_awaited => tick,
                () => self.interval,
            };
            let left = self.last_try.map_or(Duration::ZERO, |at| gap.saturating_sub(at.elapsed()));
            if left.is_zero() && (is_awaited || self.writer.has_work()) && self.try_pass(asked)? {
                return Ok(());
            }
            self.start_job();
            if self.failures > 0 || !self.writer.is_catching_up() {
                let pause = if left.is_zero() { tick } else { left.min(tick) };
                self.status.wait(pause, |it| ((it.tickets, it.is_closing) != asked).then_some(()));
            }
        }
        Err(Error::new(ErrorKind::Closed, "shipping has stopped with changes left to ship"))
    }

    /// `true` once the writer has closed.
    fn try_pass(&mut self, (tickets, is_closing): (u64, bool)) -> Result<bool> {
        let (began, number) = (Instant::now(), self.writer.number());
        let outcome = self.writer.pass().and_then(|()| {
            let behind = self.writer.behind();
            let closes = is_closing && behind.is_empty();
            let is_whole = self.writer.is_whole();
            self.status
                .change(|it| (it.served, it.behind, it.is_whole) = (tickets, behind, is_whole));
            if closes { self.writer.close().map(|()| true) } else { Ok(false) }
        });
        match outcome {
            Err(error) if self.writer.is_fenced() || error.kind() == ErrorKind::Closed => {
                Err(error)
            }
            Err(error) => {
                (self.last_try, self.failures) = (Some(Instant::now()), self.failures + 1);
                self.status.note(Some(error), true);
                Ok(false)
            }
            Ok(has_closed) => {
                let trouble = self.writer.trouble();
                if self.writer.number() > number || trouble.is_some() {
                    self.last_try = Some(began);
                }
                self.failures = 0;
                self.status.note(trouble, self.writer.has_unreadable_tenant());
                Ok(has_closed)
            }
        }
    }

    fn start_job(&mut self) {
        if let Some(job) = self.writer.next_job() {
            let thread = thread::Builder::new().name("dbkv-snapshots".into()).spawn(|| job.run());
            match thread {
                Ok(thread) => self.job = Some(thread),
                Err(cause) => self.writer.finish_job(Done::failed(cannot_start_thread(cause))),
            }
        }
    }

    fn finish_job(&mut self) -> Result<()> {
        if let Some(job) = self.job.take_if(|job| job.is_finished()) {
            let panicked = |_| Error::new(ErrorKind::Io, "a snapshot has panicked");
            self.writer.finish_job(job.join().map_err(panicked)?);
            if self.failures == 0 {
                self.status.note(self.writer.trouble(), true);
            }
        }
        Ok(())
    }
}
