//! The bytes that a tenant holds, and its quota. No I/O.
//!
//! A write does not know what it replaces, so usage is followed only while it is wanted: while
//! there is a quota, or for some writes after it was last read. It is then the last count of the
//! rows, plus what each write has added since. What goes without a write, as by expiry, is too much
//! in it until the next count.
//!
//! Lock order: `counting`, `turn`, all of the engine's locks, and `account`.

use crate::model::{Error, ErrorKind, Expiry, Result};
use parking_lot::Mutex;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Without a quota, it is followed for this many writes after a reading, and as many as a count cost.
const FOLLOWED_WRITES: u64 = 100_000;
/// A count that may only find expired rows waits this long for each row that the last one read.
const REST_US_A_ROW: u64 = 10;
/// A count of fewer rows is made whenever it could find anything.
const FEW_ROWS: u64 = 1000;
/// A glance that has read more rows waits as long before it counts again.
const MANY_ROWS: u64 = 100_000;

/// What a count has found.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub rows: u64,
    pub bytes: u64,
    /// When the first of those bytes will be gone.
    pub first_expiry: Expiry,
    pub read_rows: u64,
}

impl Count {
    pub const NONE: Count = Count { rows: 0, bytes: 0, first_expiry: Expiry::NEVER, read_rows: 0 };
}

/// What one write adds.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub bytes: i64,
    pub first_expiry: Expiry,
}

#[derive(Debug, Default)]
struct Account {
    /// What writes have added since it was switched on.
    grown_bytes: i64,
    /// The usage less `grown_bytes`. `None` until it has been counted.
    offset_bytes: Option<i64>,
    /// Whether a family has been cleared or dropped since the last count began.
    is_outdated: bool,
    is_counting: bool,
    first_expiry: Option<Expiry>,
    rests_until_us: u64,
    read_rows: u64,
    writes_since_reading: u64,
    quota_bytes: Option<u64>,
    is_quota_unread: bool,
    /// What the last glance has found, and until when that is given again.
    glance: Option<(u64, u64)>,
}

impl Account {
    fn bytes(&self) -> Option<u64> {
        self.offset_bytes.map(|offset| (offset + self.grown_bytes).max(0) as u64)
    }

    fn note_expiry(&mut self, expiry: Expiry) {
        self.first_expiry = Some(self.first_expiry.map_or(expiry, |first| first.min(expiry)));
    }
}

#[derive(Debug, Default)]
pub struct Usage {
    /// While this holds, the log takes only writes that have been weighed.
    is_on: AtomicBool,
    /// Held through a count.
    pub counting: Mutex<()>,
    /// Held from the weighing of a write until it is installed, but not for its sync.
    pub turn: Mutex<()>,
    account: Mutex<Account>,
}

impl Usage {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    /// Has it followed for some more writes.
    pub fn note_reading(&self) {
        self.account.lock().writes_since_reading = 0;
    }

    /// Keeps a count that has not switched it on, if another would be costly.
    pub fn note_glance(&self, Count { bytes, read_rows, .. }: Count, now_us: u64) {
        self.account.lock().glance =
            (read_rows > MANY_ROWS).then_some((bytes, now_us + read_rows * REST_US_A_ROW));
    }

    pub fn glanced_bytes(&self, now_us: u64) -> Option<u64> {
        self.account.lock().glance.filter(|(_, until_us)| now_us < *until_us).map(|it| it.0)
    }

    /// `None` unless it is as current as another count would be worth.
    pub fn current_bytes(&self, now_us: u64) -> Option<u64> {
        let account = self.account.lock();
        let has_expired = account.first_expiry.is_some_and(|first| !first.is_live(|| now_us));
        let is_due = account.is_outdated
            || account.is_counting
            || (has_expired && now_us >= account.rests_until_us);
        account.bytes().filter(|_| !is_due)
    }

    /// The caller holds both locks, and then makes its view. Returns what to end the count with.
    pub fn begin_count(&self) -> i64 {
        let mut account = self.account.lock();
        self.is_on.store(true, SeqCst);
        (account.is_counting, account.is_outdated, account.first_expiry) = (true, false, None);
        account.grown_bytes
    }

    /// Returns the usage, unless the count has failed.
    pub fn end_count(&self, grown_bytes: i64, count: Result<Count>, now_us: u64) -> Result<u64> {
        let mut account = self.account.lock();
        account.is_counting = false;
        let Count { bytes, first_expiry, read_rows, .. } =
            count.inspect_err(|_| account.is_outdated = true)?;
        (account.offset_bytes, account.read_rows) = (Some(bytes as i64 - grown_bytes), read_rows);
        account.rests_until_us =
            if read_rows < FEW_ROWS { 0 } else { now_us + read_rows * REST_US_A_ROW };
        account.note_expiry(first_expiry);
        Ok(account.bytes().unwrap_or(bytes))
    }

    pub fn note_dropped_table(&self) {
        self.account.lock().is_outdated = true;
    }

    pub fn note_deleted_range(&self) {
        self.account.lock().note_expiry(Expiry::DELETED);
    }

    /// Has the next write read the quota.
    pub fn note_new_quota(&self) {
        let mut account = self.account.lock();
        account.is_quota_unread = true;
        self.is_on.store(true, SeqCst);
    }

    /// The caller holds the turn.
    pub fn refresh_quota(&self, read: impl FnOnce() -> Result<Option<u64>>) -> Result<()> {
        if mem::take(&mut self.account.lock().is_quota_unread) {
            let quota_bytes = read().inspect_err(|_| self.note_new_quota())?;
            self.account.lock().quota_bytes = quota_bytes;
        }
        Ok(())
    }

    /// Refuses a write that would grow `tenant` past its quota, or might. The caller holds the turn.
    pub fn admit(&self, tenant: &str, growth: Growth) -> Result<()> {
        let account = self.account.lock();
        let (Some(quota), 1..) = (account.quota_bytes, growth.bytes) else { return Ok(()) };
        let (used, added) = (account.bytes().unwrap_or(u64::MAX), growth.bytes as u64);
        if used.saturating_add(added) <= quota {
            return Ok(());
        }
        let message = format!(
            "tenant {tenant:?} holds {used} bytes, and {added} more would be over its quota of {quota}; delete \
             something, or raise the quota"
        );
        Err(Error::new(ErrorKind::QuotaExceeded, message))
    }

    /// Adds a write that has been made. The caller holds the turn.
    pub fn add(&self, growth: Growth) {
        let mut account = self.account.lock();
        account.grown_bytes += growth.bytes;
        account.note_expiry(growth.first_expiry);
        account.writes_since_reading += 1;
        let is_wanted =
            account.quota_bytes.is_some() || account.is_quota_unread || account.is_counting;
        if !is_wanted && account.writes_since_reading > FOLLOWED_WRITES + account.read_rows {
            *account = Account::default();
            self.is_on.store(false, SeqCst);
        }
    }
}
