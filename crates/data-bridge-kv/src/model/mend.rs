//! Undoes small damage to bytes that have both a CRC-32 and a stronger hash.
//!
//! The difference between the stored and the computed CRC gives, for each place, the one change of
//! four bytes that would explain it. The hash then tells whether any of those is the true one.

/// The polynomial of CRC-32, reflected.
const POLYNOMIAL: u32 = 0xEDB8_8320;
/// Each candidate hashes the whole, so in more bytes than this only changes of one byte are tried.
const MAX_BURST_BYTES: usize = 64 << 10;

/// Undoes a change to at most four adjacent bytes of `bytes[span]`, whose sum is off by
/// `difference`, if `accept` then takes them.
pub(crate) fn mend<T>(
    bytes: &mut [u8],
    span: std::ops::Range<usize>,
    mut difference: u32,
    accept: impl Fn(&[u8]) -> Option<T>,
) -> Option<T> {
    let back = |sum: u32, _| if sum >> 31 == 1 { (sum ^ POLYNOMIAL) << 1 | 1 } else { sum << 1 };
    let flip = |bytes: &mut [u8], change: u32| {
        bytes.iter_mut().zip(change.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
    };
    for at in span.clone().rev() {
        difference = (0..8).fold(difference, back);
        if difference <= u8::MAX.into() || bytes.len() <= MAX_BURST_BYTES {
            flip(&mut bytes[at..span.end], difference);
            if let Some(accepted) = accept(bytes) {
                return Some(accepted);
            }
            flip(&mut bytes[at..span.end], difference);
        }
    }
    None
}
