//! How the current call may wait.
//!
//! The async API runs the very code of the plain one. It first tries it inline, where anything
//! that would block fails with a signal before it has changed anything; and in either attempt it
//! collects the syncs that the call owes, to await them itself. Only slow paths look here.

use super::volume::OpenVolume;
use crate::model::{Error, Result, Seq};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A record that must be durable before a result may be shown.
#[derive(Clone, Debug)]
pub(crate) struct Debt {
    pub(super) volume: Arc<OpenVolume>,
    pub(super) seq: Seq,
}

/// What a result still waits for, to be given to `Engine::settle`.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct Owed(pub(super) Option<Debt>);

#[derive(Debug, Default)]
pub(crate) struct Call {
    pub inline: bool,
    /// Set when the caller has gone, so that a write which has not happened yet never does.
    pub abandoned: Option<Arc<AtomicBool>>,
    /// Whether it waits for its syncs itself, and so runs up no debts.
    pub waits: bool,
    /// At most one for each volume.
    pub debts: Vec<Debt>,
}

thread_local!(static CALL: RefCell<Option<Call>> = const { RefCell::new(None) });

/// Puts the outer call back, also when a user's closure panics.
struct Restore(Option<Call>);

impl Restore {
    fn enter(call: Option<Call>) -> Restore {
        Restore(CALL.try_with(|current| current.replace(call)).ok().flatten())
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = CALL.try_with(|current| current.replace(self.0.take()));
    }
}

fn with_call<T>(look: impl FnOnce(&mut Call) -> T) -> Option<T> {
    CALL.try_with(|current| current.borrow_mut().as_mut().map(look)).ok().flatten()
}

/// Runs `work` as `call`, and gives the debts that it ran up.
#[cfg(feature = "tokio")]
pub(crate) fn run<T>(call: Call, work: impl FnOnce() -> T) -> (T, Vec<Debt>) {
    let _outer = Restore::enter(Some(call));
    let outcome = work();
    (outcome, with_call(|call| std::mem::take(&mut call.debts)).unwrap_or_default())
}

/// Runs `work` as a plain, blocking call: a user's closure, or a step that must be durable.
pub(crate) fn plain<T>(work: impl FnOnce() -> T) -> T {
    let _outer = Restore::enter(None);
    work()
}

/// As [`plain`], but `work` still writes nothing once the caller has gone.
pub(super) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    let abandoned = with_call(|call| call.abandoned.clone()).flatten();
    let _outer = Restore::enter(Some(Call { abandoned, waits: true, ..Call::default() }));
    work()
}

pub(crate) fn is_inline() -> bool {
    with_call(|call| call.inline) == Some(true)
}

pub(crate) fn may_block() -> Result<()> {
    if is_inline() { Err(Error::would_block()) } else { Ok(()) }
}

#[inline]
pub(super) fn check_wanted() -> Result<()> {
    let gone = |call: &mut Call| call.abandoned.as_ref().is_some_and(|f| f.load(Ordering::SeqCst));
    if cfg!(feature = "tokio") && with_call(gone) == Some(true) {
        return Err(Error::would_block());
    }
    Ok(())
}

/// Leaves the wait to the async caller, if there is one.
pub(super) fn defer(debt: &Debt) -> bool {
    with_call(|call| (!call.waits).then(|| add(&mut call.debts, debt.clone()))).flatten().is_some()
}

pub(crate) fn add(debts: &mut Vec<Debt>, debt: Debt) {
    match debts.iter_mut().find(|known| Arc::ptr_eq(&known.volume, &debt.volume)) {
        Some(known) => known.seq = known.seq.max(debt.seq),
        None => debts.push(debt),
    }
}
