//! Fetches extents in order, one window ahead of their reader.

use super::log::Log;
use crate::format::Extent;
use crate::objects::Pending;
use bytes::{Buf, Bytes};
use data_bridge_kv::{Error, ErrorKind, Result};
use std::collections::VecDeque;
use std::io;

/// About what it takes to keep track of an extent.
const EXTENT_BYTES: u64 = 256;

pub struct Fetcher<'a> {
    log: &'a Log,
    window_bytes: u64,
    unasked: VecDeque<Extent>,
    coming: Option<Pending<Vec<Bytes>>>,
    ready: VecDeque<Bytes>,
    /// Is told the size of each extent that is taken.
    progress: &'a mut dyn FnMut(u64),
}

impl<'a> Fetcher<'a> {
    pub fn new(
        log: &'a Log,
        (extents, window_bytes): (VecDeque<Extent>, usize),
        progress: &'a mut dyn FnMut(u64),
    ) -> Fetcher<'a> {
        let (window_bytes, ready) = (window_bytes as u64, VecDeque::new());
        let mut fetcher =
            Fetcher { log, window_bytes, unasked: extents, coming: None, ready, progress };
        fetcher.ask();
        fetcher
    }

    fn ask(&mut self) {
        let (mut window, mut bytes) = (Vec::new(), 0);
        while bytes < self.window_bytes
            && let Some(extent) = self.unasked.pop_front()
        {
            bytes += extent.bytes.min(self.window_bytes) + EXTENT_BYTES;
            window.push(extent);
        }
        self.coming = (!window.is_empty()).then(|| self.log.start_fetching(window));
    }

    pub fn take(&mut self) -> Result<Bytes> {
        if let Some(coming) = self.coming.take_if(|_| self.ready.is_empty()) {
            self.ready = coming()?.into();
            self.ask();
        }
        let ended = || Error::new(ErrorKind::Corrupt, "a tenant has fewer pieces than it lists");
        self.ready.pop_front().ok_or_else(ended).inspect(|it| (self.progress)(it.len() as u64))
    }

    /// Gives `read` the next `count` extents as one stream. A failed fetch is reported as itself.
    pub fn stream<T>(
        &mut self,
        count: usize,
        read: impl FnOnce(&mut dyn io::Read) -> Result<T>,
    ) -> Result<T> {
        let mut stream = Stream { fetcher: self, count, bytes: Bytes::new(), failure: None };
        let outcome = read(&mut stream);
        stream.failure.map_or(outcome, Err)
    }
}

struct Stream<'a, 'b> {
    fetcher: &'a mut Fetcher<'b>,
    count: usize,
    bytes: Bytes,
    failure: Option<Error>,
}

impl io::Read for Stream<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.bytes.is_empty() && self.count > 0 && self.failure.is_none() {
            self.count -= 1;
            match self.fetcher.take() {
                Ok(bytes) => self.bytes = bytes,
                Err(error) => self.failure = Some(error),
            }
        }
        match &self.failure {
            Some(error) => Err(io::Error::other(error.clone())),
            None => (&mut self.bytes).reader().read(out),
        }
    }
}
