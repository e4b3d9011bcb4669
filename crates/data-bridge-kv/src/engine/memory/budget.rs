//! Back-pressure: bounds what awaits a checkpoint, in memory and in the logs. No I/O.
//!
//! A writer that lacks room reserves it here, and hands it to its volume when it appends. It
//! reserves a chunk more than it needs, so most writes never come here. A checkpoint freezes what
//! its volume has been handed, and returns it when done.
//!
//! - Requests are served in order, and wait only for bytes that will be freed: a reservation is
//!   spent or returned without waiting here again, and a checkpoint frees all the rest.
//! - While a volume is checkpointing, its requests are spaced so that the free room lasts until
//!   the checkpoint is expected to end. Writers slow down instead of stopping.
//! - A volume that holds very little never waits, so a quiet tenant is not stalled by a busy one.
//! - A volume that cannot checkpoint is stuck. Nobody waits for its bytes, and the others share
//!   what is left.

use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Add, AddAssign, SubAssign};
use std::sync::Weak;
use std::time::{Duration, Instant};

/// A log this long is worth a checkpoint, if it is also far longer than what that would write.
const IDLE_LOG_BYTES: u64 = 32 << 20;
const LOG_PER_DIRTY_BYTE: u64 = 12;
/// Waiters look again this often, as room that was granted may be spent only later.
const RECHECK: Duration = Duration::from_millis(20);

/// However much stuck volumes hold, the others keep one part in this many of the limit.
const LEAST_SHARE: u64 = 32;

/// Bytes of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Room {
    pub memory: u64,
    pub log: u64,
}

impl Room {
    #[inline]
    pub fn covers(self, need: Room) -> bool {
        self.memory >= need.memory && self.log >= need.log
    }

    /// The greater amount of each kind.
    pub fn max(self, other: Room) -> Room {
        Room { memory: self.memory.max(other.memory), log: self.log.max(other.log) }
    }

    /// The lesser amount of each kind.
    pub fn min(self, other: Room) -> Room {
        Room { memory: self.memory.min(other.memory), log: self.log.min(other.log) }
    }

    fn part(self, parts: u64) -> Room {
        Room { memory: self.memory / parts, log: self.log / parts }
    }

    /// The larger of the two shares that it takes of `whole`.
    fn share_of(self, whole: Room) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        share(self.memory, whole.memory).max(share(self.log, whole.log))
    }
}

impl Add for Room {
    type Output = Room;

    #[inline]
    fn add(self, more: Room) -> Room {
        Room { memory: self.memory + more.memory, log: self.log + more.log }
    }
}

impl AddAssign for Room {
    #[inline]
    fn add_assign(&mut self, more: Room) {
        *self = *self + more;
    }
}

impl SubAssign for Room {
    #[inline]
    fn sub_assign(&mut self, less: Room) {
        self.memory = self.memory.saturating_sub(less.memory);
        self.log = self.log.saturating_sub(less.log);
    }
}

#[derive(Debug)]
struct Account<V> {
    volume: Weak<V>,
    /// In the hands of writers that have not appended yet.
    reserved: Room,
    active: Room,
    frozen: Room,
    /// If its checkpoints are failing: what it held when they began to.
    stuck: Option<Room>,
    /// A checkpoint has been asked for, or is running.
    due: bool,
    started: Option<Instant>,
    seconds_per_byte: f64,
    next_grant: Instant,
}

impl<V> Account<V> {
    fn held(&self) -> Room {
        self.reserved + self.active + self.frozen
    }
}

#[derive(Debug)]
struct State<V> {
    /// The budget's limit, or less while the disk could not take a checkpoint of that size.
    allowance: Room,
    accounts: BTreeMap<u64, Account<V>>,
    queue: VecDeque<u64>,
    last_id: u64,
}

/// `V` is a volume, which the budget only hands back when it is due for a checkpoint.
#[derive(Debug)]
pub(super) struct Budget<V> {
    limit: Room,
    paced: bool,
    state: Mutex<State<V>>,
    changed: Condvar,
}

/// What a request does besides waiting. All of it runs without the budget's mutex.
pub(super) trait Requester<V> {
    fn checkpoint(&self, volume: Weak<V>);
    /// Whether it drops a table, which a stuck volume may always do.
    fn is_urgent(&self) -> bool;
    /// Called before each wait. `false` gives up.
    fn will_wait(&mut self) -> bool;
}

impl<V> Budget<V> {
    pub fn new(limit: Room, paced: bool) -> Budget<V> {
        let (accounts, queue) = (BTreeMap::new(), VecDeque::new());
        let state = State { allowance: limit, accounts, queue, last_id: 0 };
        Budget { limit, paced, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn open_account(&self, volume: Weak<V>) -> u64 {
        let mut state = self.state.lock();
        state.last_id += 1;
        let (id, seconds_per_byte, next_grant) = (state.last_id, 4e-9, Instant::now());
        let account = Account {
            volume,
            reserved: Room::default(),
            active: Room::default(),
            frozen: Room::default(),
            stuck: None,
            due: false,
            started: None,
            seconds_per_byte,
            next_grant,
        };
        state.accounts.insert(id, account);
        id
    }

    /// For a volume that has closed, and so holds nothing.
    pub fn close_account(&self, id: u64) {
        self.state.lock().accounts.remove(&id);
        self.changed.notify_all();
    }

    /// Says whether the volume's checkpoints are failing.
    pub fn set_stuck(&self, id: u64, stuck: bool) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.stuck = stuck.then(|| account.stuck.unwrap_or(account.held()));
            (account.due, account.started) = (false, None);
        }
        self.changed.notify_all();
    }

    /// Lowers the limit to `allowance`, or raises it again.
    pub fn allow(&self, allowance: Room) {
        self.state.lock().allowance = allowance.min(self.limit);
    }

    /// All that awaits a checkpoint, or is about to.
    pub fn used(&self) -> Room {
        self.state.lock().held_by(|_| true)
    }

    /// Waits for `need`, and gives that with a chunk for the next writes. `None` if the requester
    /// gave up, or the account is closed, or is stuck and holds too much.
    pub fn reserve(&self, id: u64, need: Room, requester: &mut impl Requester<V>) -> Option<Room> {
        let mut state = self.state.lock();
        let chunk = |limit: u64| (limit / 1024).clamp(1 << 10, 256 << 10);
        let Room { memory, log } = state.allowance;
        let want = need.max(Room { memory: chunk(memory), log: chunk(log) });
        state.last_id += 1;
        let (ticket, mut not_before) = (state.last_id, None);
        state.queue.push_back(ticket);
        let granted = loop {
            let Some(account) = state.accounts.get(&id) else { break false };
            if account.stuck.is_some() {
                // It takes only deletions, which may be what lets it recover. Deleting twice the
                // limit's worth of rows makes room for any that the limit let in.
                break requester.is_urgent()
                    || (self.limit + self.limit).covers(state.taken_while_stuck() + want);
            }
            let small = state.limit().part(8 * state.accounts.len() as u64);
            if small.covers(account.held() + want) {
                break true;
            }
            let first = state.queue.front() == Some(&ticket);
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
                due.into_iter().for_each(|volume| requester.checkpoint(volume));
                requester.will_wait()
            });
            if !willing {
                break false;
            }
            // Room may have come while the mutex was released.
            let ready = state.queue.front() == Some(&ticket) && state.admits(want);
            if fits || !ready {
                self.changed.wait_until(&mut state, until);
            }
        };
        state.queue.retain(|queued| *queued != ticket);
        if let Some(account) = state.accounts.get_mut(&id).filter(|_| granted) {
            account.reserved += want;
        }
        drop(state);
        self.changed.notify_all();
        granted.then_some(want)
    }

    /// The moment before which a checkpointing volume should not get `want`.
    fn pace(&self, state: &mut State<V>, id: u64, want: Room) -> Option<Instant> {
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

    /// Ends a reservation, of which the volume was handed `spent`. If that is anything, the caller
    /// holds the log's mutex, so that no checkpoint can freeze it first. Gives the volume that is
    /// due for a checkpoint.
    pub fn settle(&self, id: u64, reserved: Room, spent: Room) -> Option<Weak<V>> {
        let mut state = self.state.lock();
        let account = state.accounts.get_mut(&id)?;
        account.reserved -= reserved;
        account.active += spent;
        if !state.queue.is_empty() {
            self.changed.notify_all();
        }
        if spent == Room::default() { None } else { state.take_due(false) }
    }

    /// A checkpoint has cut, and will free `room`, with whatever one that failed has left.
    pub fn freeze(&self, id: u64, room: Room) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.active -= room;
            account.frozen += room;
            let now = Instant::now();
            (account.due, account.started, account.next_grant) = (true, Some(now), now);
        }
    }

    /// The checkpoint is done. Gives the volume that is due next.
    pub fn release(&self, id: u64) -> Option<Weak<V>> {
        let mut state = self.state.lock();
        let account = state.accounts.get_mut(&id)?;
        let (frozen, started) = (std::mem::take(&mut account.frozen), account.started.take());
        // A small checkpoint's time is all syncs, and says nothing about a large one's.
        if let Some(started) = started.filter(|_| frozen.share_of(self.limit) >= 0.02) {
            let measured = started.elapsed().as_secs_f64() / work_bytes(frozen);
            account.seconds_per_byte = (account.seconds_per_byte + 2.0 * measured) / 3.0;
        }
        account.due = false;
        self.changed.notify_all();
        state.take_due(false)
    }
}

/// A checkpoint writes the dirty entries, and only syncs the log.
fn work_bytes(frozen: Room) -> f64 {
    (frozen.memory + frozen.log / 16) as f64
}

impl<V> State<V> {
    fn held_by(&self, counts: impl Fn(&Account<V>) -> bool) -> Room {
        let counted = self.accounts.values().filter(|account| counts(account));
        counted.fold(Room::default(), |sum, account| sum + account.held())
    }

    fn taken_while_stuck(&self) -> Room {
        let mut taken = self.held_by(|account| account.stuck.is_some());
        self.accounts
            .values()
            .filter_map(|account| account.stuck)
            .for_each(|before| taken -= before);
        taken
    }

    /// What checkpoints will free.
    fn used(&self) -> Room {
        self.held_by(|account| account.stuck.is_none())
    }

    /// What the volumes that are not stuck may use.
    fn limit(&self) -> Room {
        let mut left = self.allowance;
        left -= self.held_by(|account| account.stuck.is_some());
        left.max(self.allowance.part(LEAST_SHARE))
    }

    /// A request that is larger than the whole limit gets in when little else is there.
    fn admits(&self, want: Room) -> bool {
        let fits = |used: u64, want: u64, limit: u64| used + want <= limit || used <= limit / 4;
        let (used, limit) = (self.used(), self.limit());
        fits(used.memory, want.memory, limit.memory) && fits(used.log, want.log, limit.log)
    }

    /// The volume that should be checkpointed now, if any.
    fn take_due(&mut self, starved: bool) -> Option<Weak<V>> {
        let (limit, working) =
            (self.limit(), self.accounts.values().filter(|it| it.stuck.is_none()));
        let active = working.fold(Room::default(), |sum, account| sum + account.active);
        let pressed = starved || active.share_of(limit) >= 0.5;
        let least_share = self.used().share_of(limit) / (2 * self.accounts.len().max(1)) as f64;
        let long_log =
            |active: Room| active.log >= IDLE_LOG_BYTES.max(LOG_PER_DIRTY_BYTE * active.memory);
        let share = |account: &Account<V>| account.active.share_of(limit);
        let account = (self.accounts.values_mut())
            .filter(|account| !account.due && account.stuck.is_none())
            .filter(|account| {
                long_log(account.active) || (pressed && share(account) >= least_share)
            })
            .max_by(|a, b| share(a).total_cmp(&share(b)))?;
        account.due = true;
        Some(account.volume.clone())
    }
}
