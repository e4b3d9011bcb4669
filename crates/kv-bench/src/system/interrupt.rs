//! Ctrl-C as an error, so that unwinding removes the scratch store.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Error, Result};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes Ctrl-C and `SIGTERM` end every run with an error, after its scratch files are removed, instead of killing
/// the process.
pub fn stop_on_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))
            .map_err(|cause| Error::new(format!("cannot handle Ctrl-C: {cause}")))?;
    }
    Ok(())
}

pub(crate) fn is_set() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub(crate) fn check() -> Result<()> {
    if is_set() { Err(Error::new("interrupted")) } else { Ok(()) }
}
