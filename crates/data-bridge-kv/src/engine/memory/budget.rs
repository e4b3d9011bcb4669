//! Back-pressure: a bound on what awaits a checkpoint, in memory and in the logs. No I/O.
//!
//! Each open volume has an account. A writer whose volume has too little credit makes a reservation
//! here, and hands it to the volume when it appends. It reserves a chunk more than it needs, so most
//! writes never come here. A checkpoint freezes what its volume has been handed, and releases that
//! when it is done.
//!
//! - Requests are served in order. They wait only for bytes that will be freed, because a
//!   reservation is spent or returned without waiting here again, and a checkpoint frees the rest.
//! - While a volume is checkpointing, its requests are spaced so that the free part of the budget
//!   lasts until the checkpoint is expected to end. Writers slow down instead of stopping.
//! - A volume that holds very little never waits. Nor does a tenant that writes very little, up to
//!   a small bound between two checkpoints. So a busy tenant does not stall a quiet one.
//! - A volume that cannot checkpoint is stuck. Nobody waits for its bytes, and the others share
//!   what is left.

use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeMap, VecDeque};
use std::ops::SubAssign;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// A log this long is worth a checkpoint, if it is also far longer than what that would write.
const IDLE_LOG_BYTES: u64 = 32 << 20;
const LOG_PER_DIRTY_BYTE: u64 = 12;
/// Waiters look again this often, as a reservation may be spent only later.
const RECHECK: Duration = Duration::from_millis(20);

/// However much stuck volumes hold, the others keep one part in this many of the limit.
const LEAST_SHARE: u64 = 32;

/// An amount of the budget, which has two kinds of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Add, derive_more::AddAssign)]
pub struct Amount {
    pub memory_bytes: u64,
    pub log_bytes: u64,
}

impl Amount {
    #[inline]
    pub fn covers(self, need: Amount) -> bool {
        self.memory_bytes >= need.memory_bytes && self.log_bytes >= need.log_bytes
    }

    /// The greater amount of each kind.
    pub fn max(self, other: Amount) -> Amount {
        Amount {
            memory_bytes: self.memory_bytes.max(other.memory_bytes),
            log_bytes: self.log_bytes.max(other.log_bytes),
        }
    }

    /// The lesser amount of each kind.
    pub fn min(self, other: Amount) -> Amount {
        Amount {
            memory_bytes: self.memory_bytes.min(other.memory_bytes),
            log_bytes: self.log_bytes.min(other.log_bytes),
        }
    }

    fn part(self, parts: u64) -> Amount {
        Amount { memory_bytes: self.memory_bytes / parts, log_bytes: self.log_bytes / parts }
    }

    /// The larger of the two shares that it takes of `whole`.
    fn share_of(self, whole: Amount) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        share(self.memory_bytes, whole.memory_bytes).max(share(self.log_bytes, whole.log_bytes))
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, less: Amount) {
        self.memory_bytes = self.memory_bytes.saturating_sub(less.memory_bytes);
        self.log_bytes = self.log_bytes.saturating_sub(less.log_bytes);
    }
}

/// Who asks for a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asker {
    Ordinary,
    /// A tenant that has written little lately.
    Quiet,
    /// A write that drops a table, which a stuck account always admits.
    Removal,
}

/// A volume, as far as the budget needs to know it.
pub trait AccountHolder: Send + Sync {
    /// Queues a checkpoint, and returns at once.
    fn request_checkpoint(self: Arc<Self>);
}

/// A checkpoint that the budget wants. The caller starts it once it holds no lock.
#[must_use]
pub struct DueCheckpoint(Weak<dyn AccountHolder>);

impl DueCheckpoint {
    pub fn start(self) {
        self.0.upgrade().into_iter().for_each(AccountHolder::request_checkpoint);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccountId(u64);

struct Account {
    volume: Weak<dyn AccountHolder>,
    /// In the hands of writers that have not appended yet.
    reserved: Amount,
    /// Handed to the volume since its last cut.
    active: Amount,
    /// Being written by a checkpoint.
    frozen: Amount,
    /// What quiet tenants have been granted out of turn since its last cut.
    out_of_turn: Amount,
    /// If its checkpoints are failing: what it held when they began to.
    stuck: Option<Amount>,
    /// A checkpoint has been asked for, or is running.
    due: bool,
    started: Option<Instant>,
    seconds_per_byte: f64,
    next_grant: Instant,
}

impl Account {
    fn held(&self) -> Amount {
        self.reserved + self.active + self.frozen
    }
}

struct State {
    /// The budget's limit, or less while the disk could not take a checkpoint of that size.
    allowance: Amount,
    accounts: BTreeMap<AccountId, Account>,
    queue: VecDeque<u64>,
    last_id: u64,
}

pub struct Budget {
    limit: Amount,
    paced: bool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Budget {
    pub fn new(limit: Amount, paced: bool) -> Budget {
        let (accounts, queue) = (BTreeMap::new(), VecDeque::new());
        let state = State { allowance: limit, accounts, queue, last_id: 0 };
        Budget { limit, paced, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn open_account(&self, volume: Weak<dyn AccountHolder>) -> AccountId {
        let mut state = self.state.lock();
        state.last_id += 1;
        let (id, seconds_per_byte, next_grant) = (AccountId(state.last_id), 4e-9, Instant::now());
        let account = Account {
            volume,
            reserved: Amount::default(),
            active: Amount::default(),
            frozen: Amount::default(),
            out_of_turn: Amount::default(),
            stuck: None,
            due: false,
            started: None,
            seconds_per_byte,
            next_grant,
        };
        state.accounts.insert(id, account);
        id
    }

    /// Forgets a volume that has closed, and so holds nothing.
    pub fn close_account(&self, id: AccountId) {
        self.state.lock().accounts.remove(&id);
        self.changed.notify_all();
    }

    /// Says whether the volume's checkpoints are failing.
    pub fn set_stuck(&self, id: AccountId, stuck: bool) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.stuck = stuck.then(|| account.stuck.unwrap_or(account.held()));
            (account.due, account.started) = (false, None);
        }
        self.changed.notify_all();
    }

    /// Lowers the limit to `allowance`, or raises it again.
    pub fn allow(&self, allowance: Amount) {
        self.state.lock().allowance = allowance.min(self.limit);
    }

    /// All that awaits a checkpoint, or is about to.
    pub fn used(&self) -> Amount {
        self.state.lock().held_by(|_| true)
    }

    /// Waits for `need`, and grants that with a chunk for the next writes.
    ///
    /// `will_wait` is asked before each wait, without the budget's mutex. The result is `None` if it
    /// declines, if the account is closed, or if the account is stuck and holds too much.
    pub fn reserve(
        &self,
        id: AccountId,
        need: Amount,
        asker: Asker,
        mut will_wait: impl FnMut() -> bool,
    ) -> Option<Amount> {
        let mut state = self.state.lock();
        let chunk = |limit: u64| (limit / 1024).clamp(1 << 10, 256 << 10);
        let Amount { memory_bytes, log_bytes } = state.allowance;
        let want =
            need.max(Amount { memory_bytes: chunk(memory_bytes), log_bytes: chunk(log_bytes) });
        let most_out_of_turn = state.limit().part(16 * state.accounts.len().max(1) as u64);
        if let Some(account) =
            state.accounts.get_mut(&id).filter(|it| asker == Asker::Quiet && it.stuck.is_none())
            && most_out_of_turn.covers(account.out_of_turn + need.max(want.part(32)))
        {
            let granted = need.max(want.part(32));
            account.out_of_turn += granted;
            account.reserved += granted;
            return Some(granted);
        }
        state.last_id += 1;
        let (request, mut not_before) = (state.last_id, None);
        state.queue.push_back(request);
        let granted = loop {
            let Some(account) = state.accounts.get(&id) else { break false };
            if account.stuck.is_some() {
                // A stuck volume takes only deletions, which may be what lets it recover. Twice the
                // limit is enough to delete every row that the limit let in.
                break asker == Asker::Removal
                    || (self.limit + self.limit).covers(state.taken_while_stuck() + want);
            }
            let small = state.limit().part(8 * state.accounts.len() as u64);
            if small.covers(account.held() + want) {
                break true;
            }
            let first = state.queue.front() == Some(&request);
            let fits = first && state.admits(want);
            let mut until = Instant::now() + RECHECK;
            if fits {
                let turn = *not_before.get_or_insert_with(|| self.pace(&mut state, id, want));
                match turn
                    .filter(|turn| state.accounts[&id].started.is_some() && Instant::now() < *turn)
                {
                    Some(turn) => until = turn.min(until),
                    None => break true,
                }
            }
            let due = if first && !fits { state.take_due(true) } else { None };
            let willing = parking_lot::MutexGuard::unlocked(&mut state, || {
                due.into_iter().for_each(DueCheckpoint::start);
                will_wait()
            });
            if !willing {
                break false;
            }
            // Bytes may have been freed while the mutex was released.
            let ready = state.queue.front() == Some(&request) && state.admits(want);
            if fits || !ready {
                self.changed.wait_until(&mut state, until);
            }
        };
        state.queue.retain(|queued| *queued != request);
        if let Some(account) = state.accounts.get_mut(&id).filter(|_| granted) {
            account.reserved += want;
        }
        drop(state);
        self.changed.notify_all();
        granted.then_some(want)
    }

    /// The moment before which a checkpointing volume should not get `want`.
    fn pace(&self, state: &mut State, id: AccountId, want: Amount) -> Option<Instant> {
        let mut free = state.limit();
        free -= state.used();
        let rivals = state.accounts.values().filter(|account| account.started.is_some()).count();
        let account = state.accounts.get_mut(&id).filter(|_| self.paced)?;
        let (now, elapsed) = (Instant::now(), account.started?.elapsed().as_secs_f64());
        let expected = 1.15 * account.seconds_per_byte * work_bytes(account.frozen);
        let remaining = (expected - elapsed).max(elapsed / 5.0);
        let share = (want.share_of(free) * rivals as f64).min(1.0);
        // Some credit for time not used lets a writer that only just keeps up run undisturbed.
        let earliest = now.checked_sub(RECHECK).unwrap_or(now);
        account.next_grant =
            account.next_grant.max(earliest) + Duration::from_secs_f64(remaining * share);
        Some(account.next_grant)
    }

    /// Ends a reservation, of which the volume was handed `spent`. Unless that is nothing, the
    /// caller holds the log's mutex, so that no checkpoint can freeze it first.
    pub fn end_reservation(
        &self,
        id: AccountId,
        reserved: Amount,
        spent: Amount,
    ) -> Option<DueCheckpoint> {
        let mut state = self.state.lock();
        let account = state.accounts.get_mut(&id)?;
        account.reserved -= reserved;
        account.active += spent;
        if !state.queue.is_empty() {
            self.changed.notify_all();
        }
        if spent == Amount::default() { None } else { state.take_due(false) }
    }

    /// A checkpoint has begun. It will free `amount`, and whatever a failed one has left frozen.
    pub fn freeze(&self, id: AccountId, amount: Amount) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.active -= amount;
            account.frozen += amount;
            account.out_of_turn = Amount::default();
            let now = Instant::now();
            (account.due, account.started, account.next_grant) = (true, Some(now), now);
        }
    }

    /// The checkpoint is done, and what it froze is free again.
    pub fn release(&self, id: AccountId) -> Option<DueCheckpoint> {
        let mut state = self.state.lock();
        let account = state.accounts.get_mut(&id)?;
        let (frozen, started) = (std::mem::take(&mut account.frozen), account.started.take());
        // A small checkpoint spends its time on syncs, which says nothing about a large one.
        if let Some(started) = started.filter(|_| frozen.share_of(self.limit) >= 0.02) {
            let measured = started.elapsed().as_secs_f64() / work_bytes(frozen);
            account.seconds_per_byte = (account.seconds_per_byte + 2.0 * measured) / 3.0;
        }
        account.due = false;
        self.changed.notify_all();
        state.take_due(false)
    }
}

/// Estimates the work of a checkpoint, which writes the dirty entries but only syncs the log.
fn work_bytes(frozen: Amount) -> f64 {
    (frozen.memory_bytes + frozen.log_bytes / 16) as f64
}

impl State {
    fn held_by(&self, counts: impl Fn(&Account) -> bool) -> Amount {
        let counted = self.accounts.values().filter(|account| counts(account));
        counted.fold(Amount::default(), |sum, account| sum + account.held())
    }

    fn taken_while_stuck(&self) -> Amount {
        let mut taken = self.held_by(|account| account.stuck.is_some());
        self.accounts
            .values()
            .filter_map(|account| account.stuck)
            .for_each(|before| taken -= before);
        taken
    }

    /// What checkpoints will free.
    fn used(&self) -> Amount {
        self.held_by(|account| account.stuck.is_none())
    }

    /// What the volumes that are not stuck may use.
    fn limit(&self) -> Amount {
        let mut left = self.allowance;
        left -= self.held_by(|account| account.stuck.is_some());
        left.max(self.allowance.part(LEAST_SHARE))
    }

    /// A request that is larger than the whole limit gets in when little else is there.
    fn admits(&self, want: Amount) -> bool {
        let fits = |used: u64, want: u64, limit: u64| used + want <= limit || used <= limit / 4;
        let (used, limit) = (self.used(), self.limit());
        fits(used.memory_bytes, want.memory_bytes, limit.memory_bytes)
            && fits(used.log_bytes, want.log_bytes, limit.log_bytes)
    }

    /// The volume that should be checkpointed now, if any.
    fn take_due(&mut self, starved: bool) -> Option<DueCheckpoint> {
        let (limit, working) =
            (self.limit(), self.accounts.values().filter(|it| it.stuck.is_none()));
        let active = working.fold(Amount::default(), |sum, account| sum + account.active);
        let pressed = starved || active.share_of(limit) >= 0.5;
        let least_share = self.used().share_of(limit) / (2 * self.accounts.len().max(1)) as f64;
        let long_log = |active: Amount| {
            active.log_bytes >= IDLE_LOG_BYTES.max(LOG_PER_DIRTY_BYTE * active.memory_bytes)
        };
        let share = |account: &Account| account.active.share_of(limit);
        let account = (self.accounts.values_mut())
            .filter(|account| !account.due && account.stuck.is_none())
            .filter(|account| {
                long_log(account.active) || (pressed && share(account) >= least_share)
            })
            .max_by(|a, b| share(a).total_cmp(&share(b)))?;
        account.due = true;
        Some(DueCheckpoint(account.volume.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Idle;

    impl AccountHolder for Idle {
        fn request_checkpoint(self: Arc<Self>) {}
    }

    #[test]
    fn a_quiet_tenant_does_not_wait_for_a_full_budget_until_it_has_had_its_share() {
        let bytes = |bytes| Amount { memory_bytes: bytes, log_bytes: bytes };
        let budget = Budget::new(bytes(16 << 20), false);
        let account = budget.open_account(Weak::<Idle>::new());
        let gets = |need, asker| budget.reserve(account, bytes(need), asker, || false).is_some();
        assert!(gets(16 << 20, Asker::Ordinary) && !gets(1024, Asker::Ordinary));
        assert_eq!((0..).take_while(|_| gets(1024, Asker::Quiet)).count(), 1024);
        budget.freeze(account, Amount::default());
        assert!(gets(1024, Asker::Quiet));
    }
}
