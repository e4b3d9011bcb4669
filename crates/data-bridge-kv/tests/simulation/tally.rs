//! Counts what simulations have done, so that a test can tell that it tried what it meant to.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    CompressedValueFile,
    PlainValueFile,
    /// A step of collection has written a file of the values that it moved.
    ValuesMoved,
    FileCollected,
    /// Collection has given back a part of a file.
    FilePunched,
    /// A change of expiry has logged fewer bytes than its value has.
    PointerLogged,
    /// The deletion of a range has removed several rows.
    RangeDeleted,
    /// A store of format 1 has crashed before it moved over, or after.
    CrashBeforeUpgrade,
    CrashAfterUpgrade,
    /// A watcher has gone on from its position in a store that had crashed.
    WatcherResumed,
    WatcherFellBehind,
    TenantLoaded,
    QuotaRefused,
}

impl Event {
    pub const ALL: [Event; 13] = [
        Event::CompressedValueFile,
        Event::PlainValueFile,
        Event::ValuesMoved,
        Event::FileCollected,
        Event::FilePunched,
        Event::PointerLogged,
        Event::RangeDeleted,
        Event::CrashBeforeUpgrade,
        Event::CrashAfterUpgrade,
        Event::WatcherResumed,
        Event::WatcherFellBehind,
        Event::TenantLoaded,
        Event::QuotaRefused,
    ];
}

/// What simulations have covered.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Crash points, by what the store was doing.
    pub crashes: BTreeMap<&'static str, u64>,
    pub events: BTreeMap<Event, u64>,
    pub faults: u64,
    pub recycled_segments: u64,
    /// Volumes that took writes again after a fault, and repairs that rebuilt something.
    pub resumed: u64,
    pub repairs: u64,
    /// Of every call on the disk.
    pub digest: u64,
}

impl Tally {
    pub fn crash_points(&self) -> u64 {
        self.crashes.values().sum()
    }

    pub fn count(&mut self, event: Event, times: u64) {
        *self.events.entry(event).or_default() += times;
    }

    pub fn add(&mut self, more: Tally) {
        for (label, count) in more.crashes {
            *self.crashes.entry(label).or_default() += count;
        }
        more.events.into_iter().for_each(|(event, times)| self.count(event, times));
        self.faults += more.faults;
        self.recycled_segments += more.recycled_segments;
        self.resumed += more.resumed;
        self.repairs += more.repairs;
        self.digest ^= more.digest;
    }
}
