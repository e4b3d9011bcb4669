//! Internal: hints to the system for which no crate has a safe call. Elsewhere they do nothing.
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
