//! How large things may be.

use super::{Error, ErrorKind, Result};

pub(crate) const MAX_KEY_BYTES: usize = u16::MAX as usize;
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;
pub(crate) const MAX_BATCH_BYTES: usize = 256 << 20;
pub(crate) const MAX_NAME_BYTES: usize = 255;

#[cold]
fn too_large(what: &str, bytes: usize, limit: &str, advice: &str) -> Error {
    let message = format!("a {what} of {bytes} bytes is over the limit of {limit}; {advice}");
    Error::new(ErrorKind::TooLarge, message)
}

#[inline]
pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    if key.len() > MAX_KEY_BYTES {
        return Err(too_large("key", key.len(), "65,535 bytes", "use a hash of it"));
    }
    Ok(())
}

#[inline]
pub(crate) fn check_row(key: &[u8], value: &[u8]) -> Result<()> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(too_large("value", value.len(), "64 MiB", "store it in parts"));
    }
    check_key(key)
}

/// What a row counts towards a batch. The minimum of 8 bytes bounds the number of rows too.
pub(crate) fn batch_bytes(key: &[u8], value: &[u8]) -> usize {
    (key.len() + value.len()).max(8)
}

pub(crate) fn check_batch(bytes: usize) -> Result<()> {
    if bytes > MAX_BATCH_BYTES {
        return Err(too_large("batch or transaction", bytes, "256 MiB", "split it"));
    }
    Ok(())
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    let bytes = name.len();
    Err(Error::invalid(format!("a {what} name must have 1 to 255 bytes, but this has {bytes}")))
}
