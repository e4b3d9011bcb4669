//! A family's table within redb: its main tree, its index of expiries, and its sorted runs.

pub(super) mod bloom;
pub(super) mod main;
pub(super) mod rows;
pub(super) mod runs;
pub(super) mod state;
mod stretch;
pub(super) mod usage;

/// For tests: `bytes`, decoded as each kind of stored row that they can be, and encoded again.
pub(crate) fn recode(bytes: &[u8]) -> Vec<Vec<u8>> {
    // A row that never expires has only the shorter of its two encodings written.
    let row = rows::decode(b"", bytes)
        .filter(|row| row.expiry.0 < u64::MAX || row.value.len() + 1 == bytes.len());
    let row = row.map(|row| rows::encode(row, &mut Vec::new()).to_vec());
    let expiry = rows::split_expiry_key(bytes).ok().map(|(at, key)| rows::expiry_key(at, key));
    let state = state::TableState::decode(bytes).map(|state| state.encode());
    [row, expiry, state].into_iter().flatten().collect()
}
