//! Back-pressure: bounds what awaits a checkpoint, in memory and in the logs. No I/O.
//!
//! Volumes take room in chunks, and spend it under their log's mutex, so most writes never come
//! here. A checkpoint freezes what its volume has taken, and returns it when done.
//!
//! - Requests are served in order, and wait only for bytes that a checkpoint can free.
//! - While a volume is checkpointing, its requests are spaced so that the free room lasts until
//!   the checkpoint is expected to end. Writers slow down instead of stopping.
//! - A volume that holds very little never waits, so a quiet tenant is not stalled by a busy one.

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
    active: Room,
    frozen: Room,
    /// A checkpoint has been asked for, or is running.
    due: bool,
    started: Option<Instant>,
    seconds_per_byte: f64,
    next_grant: Instant,
}

#[derive(Debug)]
struct State<V> {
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
    /// Called before each wait. `false` gives up.
    fn will_wait(&mut self) -> bool;
}

impl<V> Budget<V> {
    pub fn new(limit: Room, paced: bool) -> Budget<V> {
        let state = State { accounts: BTreeMap::new(), queue: VecDeque::new(), last_id: 0 };
        Budget { limit, paced, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn open_account(&self, volume: Weak<V>) -> u64 {
        let mut state = self.state.lock();
        state.last_id += 1;
        let (id, active, frozen) = (state.last_id, Room::default(), Room::default());
        let (seconds_per_byte, next_grant) = (4e-9, Instant::now());
        let account = Account {
            volume,
            active,
            frozen,
            due: false,
            started: None,
            seconds_per_byte,
            next_grant,
        };
        state.accounts.insert(id, account);
        id
    }

    /// For a volume that has closed or failed: nobody waits for its bytes any more.
    pub fn close_account(&self, id: u64) {
        self.state.lock().accounts.remove(&id);
        self.changed.notify_all();
    }

    pub fn used(&self) -> Room {
        self.state.lock().used()
    }

    /// What to ask for, so that `need` is covered and the next writes are too.
    pub fn chunk_for(&self, need: Room, credit: Room) -> Room {
        let chunk = |need: u64, credit: u64, limit: u64| match credit >= need {
            true => 0,
            false => need.max((limit / 1024).clamp(1 << 10, 256 << 10)),
        };
        let memory = chunk(need.memory, credit.memory, self.limit.memory);
        Room { memory, log: chunk(need.log, credit.log, self.limit.log) }
    }

    /// Waits for room. `false` if the requester gave up, or the account was closed.
    pub fn acquire(&self, id: u64, want: Room, requester: &mut impl Requester<V>) -> bool {
        let mut state = self.state.lock();
        state.last_id += 1;
        let (ticket, mut not_before) = (state.last_id, None);
        state.queue.push_back(ticket);
        let granted = loop {
            let Some(account) = state.accounts.get(&id) else { break false };
            let small = self.limit.part(8 * state.accounts.len() as u64);
            if small.covers(account.active + account.frozen + want) {
                break true;
            }
            let first = state.queue.front() == Some(&ticket);
            let fits = first && self.admits(state.used(), want);
            let mut until = Instant::now() + RECHECK;
            if fits {
                let turn = *not_before.get_or_insert_with(|| self.pace(&mut state, id, want));
                match turn
                    .filter(|turn| state.accounts[&id].started.is_some() && Instant::now() < *turn)
                {
                    Some(turn) => until = turn,
                    None => break true,
                }
            }
            let due = if first && !fits { self.take_due(&mut state, true) } else { None };
            let willing = parking_lot::MutexGuard::unlocked(&mut state, || {
                due.into_iter().for_each(|volume| requester.checkpoint(volume));
                requester.will_wait()
            });
            if !willing {
                break false;
            }
            // Room may have come while the mutex was released.
            let ready = state.queue.front() == Some(&ticket) && self.admits(state.used(), want);
            if fits || !ready {
                self.changed.wait_until(&mut state, until);
            }
        };
        state.queue.retain(|queued| *queued != ticket);
        if let Some(account) = state.accounts.get_mut(&id).filter(|_| granted) {
            account.active += want;
        }
        let due = self.take_due(&mut state, false);
        drop(state);
        self.changed.notify_all();
        due.into_iter().for_each(|volume| requester.checkpoint(volume));
        granted
    }

    /// A request that is larger than the whole limit gets in when little else is there.
    fn admits(&self, used: Room, want: Room) -> bool {
        let fits = |used: u64, want: u64, limit: u64| {
            want == 0 || used + want <= limit || used <= limit / 4
        };
        fits(used.memory, want.memory, self.limit.memory)
            && fits(used.log, want.log, self.limit.log)
    }

    /// The moment before which a checkpointing volume should not get `want`.
    fn pace(&self, state: &mut State<V>, id: u64, want: Room) -> Option<Instant> {
        let mut free = self.limit;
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

    /// The volume that should be checkpointed now, if any.
    fn take_due(&self, state: &mut State<V>, starved: bool) -> Option<Weak<V>> {
        let active =
            state.accounts.values().fold(Room::default(), |sum, account| sum + account.active);
        let pressed = starved || active.share_of(self.limit) >= 0.5;
        let least_share =
            state.used().share_of(self.limit) / (2 * state.accounts.len().max(1)) as f64;
        let long_log =
            |active: Room| active.log >= IDLE_LOG_BYTES.max(LOG_PER_DIRTY_BYTE * active.memory);
        let share = |account: &Account<V>| account.active.share_of(self.limit);
        let account = (state.accounts.values_mut())
            .filter(|account| !account.due)
            .filter(|account| {
                long_log(account.active) || (pressed && share(account) >= least_share)
            })
            .max_by(|a, b| share(a).total_cmp(&share(b)))?;
        account.due = true;
        Some(account.volume.clone())
    }

    /// Takes back room that was granted and never spent.
    pub fn refund(&self, id: u64, room: Room) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.active -= room;
        }
        self.changed.notify_all();
    }

    /// A checkpoint has cut, and will free `room`.
    pub fn freeze(&self, id: u64, room: Room) {
        if let Some(account) = self.state.lock().accounts.get_mut(&id) {
            account.active -= room;
            let now = Instant::now();
            (account.frozen, account.due, account.started) = (room, true, Some(now));
            account.next_grant = now;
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
        self.take_due(&mut state, false)
    }
}

/// A checkpoint writes the dirty entries, and only syncs the log.
fn work_bytes(frozen: Room) -> f64 {
    (frozen.memory + frozen.log / 16) as f64
}

impl<V> State<V> {
    fn used(&self) -> Room {
        self.accounts
            .values()
            .fold(Room::default(), |sum, account| sum + account.active + account.frozen)
    }
}
