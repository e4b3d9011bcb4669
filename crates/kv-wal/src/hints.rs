//! Internal: hints to the system and the processor, for which no crate has a safe call. Elsewhere they do nothing.
#![allow(unsafe_code)]

/// It waits for nothing, and so leaves any error for the next sync to report.
#[cfg(target_os = "linux")]
pub(crate) fn start_writeback(file: &std::fs::File, bytes: std::ops::Range<u64>) {
    use std::os::fd::AsRawFd;
    let (offset, length) = (bytes.start as _, (bytes.end - bytes.start) as _);
    // SAFETY: the call touches no memory of ours, and the descriptor is open while `file` lives.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Asks glibc's allocator to give the free pages within its heaps back to the system.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call has no preconditions, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Starts loading the processor's cache line at `at` in `bytes`. It need not lie within them.
#[inline]
pub fn prefetch(bytes: &[u8], at: isize) {
    prefetch_at(bytes.as_ptr().wrapping_offset(at).addr());
}

/// Starts loading the processor's cache line at any address.
#[inline]
pub fn prefetch_at(address: usize) {
    let _line = std::ptr::without_provenance::<i8>(address);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line);
    }
}

/// As [`prefetch`], for all of `bytes` and for the counts that an `Arc` keeps before them.
#[inline]
pub fn prefetch_all(bytes: &[u8]) {
    (-16..bytes.len() as isize + 48).step_by(64).for_each(|at| prefetch(bytes, at));
}

/// As [`prefetch_all`], for no more than a row or the keys of a page are likely to take.
#[inline]
pub fn prefetch_start(bytes: &[u8]) {
    prefetch_all(&bytes[..bytes.len().min(384)]);
}
