//! Where unfinished scans stand. Clients need a cursor to be a number, and a place is a key, so
//! the tenant keeps the keys; any of its connections can go on with a scan.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::limits::CURSOR_BYTES;

/// The first key that a scan has not looked at.
type Position = Vec<u8>;

#[derive(Debug)]
pub struct Cursors {
    /// Each cursor's position and the cursor that led to it. The oldest go first when it is full.
    open: BTreeMap<u64, (Position, u64)>,
    bytes: usize,
    last: u64,
}

impl Default for Cursors {
    /// Numbers start at the time in microseconds, so an earlier server's cursor is not mistaken for
    /// one of these. That still fits JavaScript's 53 bits.
    fn default() -> Cursors {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Cursors { open: BTreeMap::new(), bytes: 0, last: now.as_micros() as u64 }
    }
}

impl Cursors {
    /// The cursor stays valid, so that a client can retry. The one that led to it is forgotten.
    pub fn resume(&mut self, cursor: u64) -> Option<Position> {
        if cursor == 0 {
            return Some(Position::default());
        }
        let (position, previous) = self.open.get(&cursor)?.clone();
        self.remove(previous);
        Some(position)
    }

    pub fn save(&mut self, position: Position, previous: u64) -> u64 {
        self.last += 1;
        self.bytes += size(&position);
        self.open.insert(self.last, (position, previous));
        while let Some(&oldest) = self.open.keys().next().filter(|_| self.bytes > CURSOR_BYTES) {
            self.remove(oldest);
        }
        self.last
    }

    fn remove(&mut self, cursor: u64) {
        if let Some((position, _)) = self.open.remove(&cursor) {
            self.bytes -= size(&position);
        }
    }
}

fn size(position: &[u8]) -> usize {
    position.len() + 64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_scan_evicts_no_other_but_abandoned_ones_are_bounded() {
        let mut cursors = Cursors::default();
        let place = || vec![7; 1000];
        let slow = cursors.save(place(), 0);
        (0..5000).fold(0, |cursor, _| {
            cursors.resume(cursor).unwrap();
            cursors.save(place(), cursor)
        });
        assert_eq!(cursors.resume(slow), Some(place()));
        for _ in 0..5000 {
            cursors.save(place(), 0);
        }
        assert!(cursors.resume(slow).is_none() && cursors.bytes <= CURSOR_BYTES);
    }
}
